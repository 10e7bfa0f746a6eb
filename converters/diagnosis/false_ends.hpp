// Finds collectives that a recorder calls finished although they cannot have been.
#pragma once

#include "diagnosis/evidence.hpp"

namespace warptape::diagnosis {

/// Gloo marks a collective that has failed as finished, and so does NCCL's recorder with one whose communicator is not
/// ready. But a collective that synchronizes cannot finish before every member has called it. So where a member
/// lastingly lacks the last collective that a rank has finished, that one is marked unfinished again. So is a Gloo
/// collective in which its rank raised an error, and an operation that ended only when its timeout had aborted it.
/// Calls that a rank made while its launcher ended it are left out.
void reopen_false_ends(Evidence& evidence);

}  // namespace warptape::diagnosis
