// Python's pickles, protocols 2 to 5, as far as they hold plain data. No opcode that names or calls anything is known.
#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>
#include <variant>

#include "readers/json/document.hpp"

namespace warptape::readers {
namespace {

constexpr size_t kMostPickleBytes = size_t{1} << 28;
constexpr size_t kMostObjects = size_t{1} << 24;

struct Container {
  bool is_dictionary;
  std::vector<uint32_t> items;  ///< Of a dictionary, keys and values by turns.
};
using Object = std::variant<std::monostate, bool, int64_t, double, std::string_view, Container>;

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : rest_(bytes), budget_(bytes.size() * 256 + (1 << 20)) {}

  /// Returns the damage. What came before it is kept.
  std::string run() {
    try {
      while (step(take(1)[0])) {
      }
      if (stack_.size() != 1 || !marks_.empty() || !rest_.empty()) throw Damage("its pickle ends too early");
      return {};
    } catch (const Damage& damage) {
      while (!marks_.empty()) salvage();
      return damage.what();
    }
  }

  void replay(Document& document) {
    if (!stack_.empty()) replay(objects_[stack_.front()], document);
  }

 private:
  bool step(char opcode) {
    switch (opcode) {
      case '\x80': take(1); break;
      case '\x95': take(8); break;
      case '.': return false;
      case '(': marks_.push_back(stack_.size()); break;
      case 'N': push({}); break;
      case '\x88': push(true); break;
      case '\x89': push(false); break;
      case 'K': push(number(1)); break;
      case 'M': push(number(2)); break;
      case 'J': push(signed_number(4)); break;
      case '\x8a': push(signed_number(number(1))); break;
      case 'G': push(std::bit_cast<double>(__builtin_bswap64(number(8)))); break;
      case 'U':
      case 'C':
      case '\x8c': push(take(number(1))); break;
      case 'T':
      case 'B':
      case 'X': push(take(number(4))); break;
      case '}': push(Container{true, {}}); break;
      case ']':
      case ')':
      case '\x8f': push(Container{false, {}}); break;
      case '\x85':
      case '\x86':
      case '\x87': push(Container{false, pop(static_cast<unsigned char>(opcode) - 0x84)}); break;
      case 't': push(Container{false, pop_to_mark()}); break;
      case 'a': extend(pop(1)); break;
      case 's': extend(pop(2)); break;
      case 'e':
      case 'u':
      case '\x90': extend(pop_to_mark()); break;
      case 'q': memo_[number(1)] = top(); break;
      case 'r': memo_[number(4)] = top(); break;
      case '\x94': memo_.emplace(memo_.size(), top()); break;
      case 'h': recall(number(1)); break;
      case 'j': recall(number(4)); break;
      case 'c':
      case '\x93':
      case 'R':
      case 'i':
      case 'o':
      case '\x81':
      case '\x92': throw std::runtime_error("its pickle names Python code, or is corrupt; only plain data is read");
      default: throw Damage("its pickle is broken");
    }
    return true;
  }

  std::string_view take(size_t size) {
    if (size > rest_.size()) throw Damage("it is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  int64_t number(size_t size) {
    int64_t value = 0;
    std::memcpy(&value, take(size).data(), std::min(size, sizeof value));
    return value;
  }

  int64_t signed_number(size_t size) {
    const size_t unused = size == 0 || size >= 8 ? 0 : 64 - 8 * size;
    return number(size) << unused >> unused;
  }

  void push(Object object) {
    if (objects_.size() == kMostObjects) throw std::runtime_error("its pickle has more than 16 million objects");
    stack_.push_back(static_cast<uint32_t>(objects_.size()));
    objects_.push_back(std::move(object));
  }

  void recall(int64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) throw Damage("its pickle is broken");
    stack_.push_back(found->second);
  }

  [[nodiscard]] size_t unmarked() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  [[nodiscard]] uint32_t top() const {
    if (unmarked() == 0) throw Damage("its pickle is broken");
    return stack_.back();
  }

  std::vector<uint32_t> pop(size_t count) {
    if (count > unmarked()) throw Damage("its pickle is broken");
    std::vector<uint32_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<uint32_t> pop_to_mark() {
    if (marks_.empty()) throw Damage("its pickle is broken");
    std::vector<uint32_t> items = pop(unmarked());
    marks_.pop_back();
    return items;
  }

  void extend(const std::vector<uint32_t>& items) {
    auto* const container = std::get_if<Container>(&objects_[top()]);
    if (container == nullptr || (container->is_dictionary && items.size() % 2 != 0))
      throw Damage("its pickle is broken");
    container->items.insert(container->items.end(), items.begin(), items.end());
  }

  // The last item of a list may be unfinished, and so is dropped. That of a dictionary may be the list of entries.
  void salvage() {
    std::vector<uint32_t> items = pop_to_mark();
    auto* const container = unmarked() == 0 ? nullptr : std::get_if<Container>(&objects_[top()]);
    if (container == nullptr || items.empty()) return;
    if (!container->is_dictionary || items.size() % 2 != 0) items.pop_back();
    extend(items);
  }

  // The memo lets a short pickle stand for a huge or endless one. The budget and the document's depth stop that.
  void spend(size_t amount) {
    if (amount > budget_) throw std::runtime_error("its pickle unfolds to more than 256 times its size");
    budget_ -= amount;
  }

  void replay(const Object& object, Document& document) {
    spend(8);
    if (const auto* const container = std::get_if<Container>(&object)) {
      replay(*container, document);
    } else if (const auto* const text = std::get_if<std::string_view>(&object)) {
      spend(text->size());
      document.String(text->data(), static_cast<unsigned>(text->size()), true);
    } else if (const auto* const whole = std::get_if<int64_t>(&object)) {
      document.Int64(*whole);
    } else if (const auto* const real = std::get_if<double>(&object)) {
      document.Double(*real);
    } else if (const auto* const truth = std::get_if<bool>(&object)) {
      document.Bool(*truth);
    } else {
      document.Null();
    }
  }

  void replay(const Container& container, Document& document) {
    if (!container.is_dictionary) {
      document.StartArray();
      for (const uint32_t item : container.items) replay(objects_[item], document);
      document.EndArray(0);
      return;
    }
    document.StartObject();
    for (size_t index = 0; index < container.items.size(); index += 2) {
      std::string key;
      if (const auto* const text = std::get_if<std::string_view>(&objects_[container.items[index]])) key = *text;
      if (const auto* const whole = std::get_if<int64_t>(&objects_[container.items[index]]))
        key = std::to_string(*whole);
      spend(key.size());
      document.Key(key.data(), static_cast<unsigned>(key.size()), true);
      replay(objects_[container.items[index + 1]], document);
    }
    document.EndObject(0);
  }

  std::string_view rest_;
  size_t budget_;
  std::vector<Object> objects_;
  std::vector<uint32_t> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<int64_t, uint32_t> memo_;
};

}  // namespace

void Document::read_pickle(const Read& read) {
  const std::string bytes = read_whole(read, kMostPickleBytes);
  Unpickler unpickler(bytes);
  damage_ = unpickler.run();
  unpickler.replay(*this);
}

}  // namespace warptape::readers
