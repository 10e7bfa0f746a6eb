#include "model/collective.hpp"

#include <algorithm>

namespace warptape::model {
namespace {

/// What the first of the words that `text` contains stands for, whatever its case and underscores.
template <class T>
T first_found(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> words) {
  std::string plain;
  for (const char letter : text) {
    if (letter != '_') plain += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  const auto* const found =
      std::ranges::find_if(words, [&](const auto& word) { return plain.find(word.first) != std::string::npos; });
  return found == words.end() ? T{} : found->second;
}

}  // namespace

Operation operation_of(std::string_view name) {
  using enum Operation;
  return first_found<Operation>(name, {{"barrier", barrier},
                                       {"allreduce", all_reduce},
                                       {"allgather", all_gather},
                                       {"reducescatter", reduce_scatter},
                                       {"alltoall", all_to_all},
                                       {"send", point_to_point},
                                       {"recv", point_to_point},
                                       {"broadcast", rooted},
                                       {"reduce", rooted},
                                       {"gather", rooted},
                                       {"scatter", rooted}});
}

uint64_t bytes_of(std::string_view dtype, std::span<const int64_t> sizes) {
  auto bytes = first_found<uint64_t>(dtype, {{"complexdouble", 16},
                                             {"complex128", 16},
                                             {"complexfloat", 8},
                                             {"complexhalf", 4},
                                             {"64", 8},
                                             {"double", 8},
                                             {"long", 8},
                                             {"32", 4},
                                             {"16", 2},
                                             {"half", 2},
                                             {"short", 2},
                                             {"8", 1},
                                             {"float4", 1},
                                             {"bool", 1},
                                             {"byte", 1},
                                             {"char", 1},
                                             {"float", 4},
                                             {"int", 4}});
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return 0;
  }
  return bytes;
}

double Collective::bus_bytes() const {
  const double others = group_size == 0 ? 0 : static_cast<double>(group_size - 1) / group_size;
  switch (operation) {
    case Operation::all_reduce: return 2 * others * static_cast<double>(bytes);
    case Operation::all_gather:
    case Operation::reduce_scatter:
    case Operation::all_to_all: return others * static_cast<double>(bytes);
    default: return static_cast<double>(bytes);
  }
}

std::shared_ptr<const std::vector<Arg>> SharedDetails::of(
    Texts& texts, std::initializer_list<std::pair<std::string_view, std::string>> details) {
  std::vector<Arg> args;
  std::vector<uint32_t> identity;
  for (const auto& [key, value] : details) {
    const Text text = texts.intern(value);
    if (!value.empty()) args.push_back({texts.intern(key), text});
    identity.push_back(text.index());
  }
  auto& known = known_[identity];
  if (!known) known = std::make_shared<const std::vector<Arg>>(std::move(args));
  return known;
}

std::vector<std::vector<size_t>> match_ranks(const std::vector<Collective>& collectives) {
  std::map<decltype(collectives[0].key()), std::vector<size_t>> parts;
  for (size_t index = 0; index < collectives.size(); ++index) {
    if (collectives[index].numbering != Numbering::none) parts[collectives[index].key()].push_back(index);
  }
  std::vector<std::vector<size_t>> matches;
  for (auto& [key, indices] : parts) {
    if (indices.size() > 1) matches.push_back(std::move(indices));
  }
  // The keys' order is that in which the groups' names were met, which depends on who read which file.
  std::ranges::sort(matches);
  return matches;
}

}  // namespace warptape::model
