// What the command says, besides its results.
#pragma once

#include <string_view>

#include "model/trace.hpp"

namespace warptape::cli {

/// With control characters replaced, since names and paths come from users and from files.
std::string printable(std::string_view text);

/// One line on standard error.
void say(std::string_view message);

/// One warning for each kind of problem, with what to do about it.
void warn_of(const model::Problems& problems);

}  // namespace warptape::cli
