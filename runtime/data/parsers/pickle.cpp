#include "runtime/data/parsers/pickle.h"

#include "support/error.h"

#include <algorithm>
#include <unordered_map>

namespace dtc::data {
namespace {

using Kind = Pickle::Kind;
using Object = Pickle::Object;

/// The opcodes, named as in Python's pickletools.
enum class Op : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8A,
  ShortBinUnicode = 0x8C,
  BinUnicode8 = 0x8D,
  BinBytes8 = 0x8E,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

/// The unpickler's stack machine, over numbers of objects.
class Machine {
public:
  Machine(const Bytes &bytes, std::vector<Object> &objects) : bytes_(bytes), objects_(objects) {}

  uint32_t run() {
    // Each operation adds at most one object and one reference, so this bounds memory.
    constexpr int kMaxOperations = 1 << 22;
    for (int done = 0; done < kMaxOperations; ++done) {
      start_ = at_;
      const auto op = static_cast<Op>(number(1));
      if (op == Op::Stop)
        return top();
      if (!pushValue(op) && !combine(op) && !remember(op))
        fail(fmt::format("opcode {:#04x} is not for plain data", static_cast<int>(op)));
    }
    fail("it holds too many objects");
  }

private:
  bool pushValue(Op op) {
    switch (op) {
    case Op::None:
      return push({});
    case Op::BinFloat:
      skip(8);
      return push({});
    case Op::Global:
      skipLine();
      skipLine();
      return push({});
    case Op::NewTrue:
      return push({Kind::Integer, 1});
    case Op::NewFalse:
      return push({Kind::Integer, 0});
    case Op::BinInt1:
      return push({Kind::Integer, number(1)});
    case Op::BinInt2:
      return push({Kind::Integer, number(2)});
    case Op::BinInt:
      return pushSigned(4);
    case Op::Long1:
      return pushSigned(number(1));
    case Op::ShortBinString:
    case Op::ShortBinBytes:
      return pushString(Kind::Binary, number(1));
    case Op::BinString:
    case Op::BinBytes:
      return pushString(Kind::Binary, number(4));
    case Op::BinBytes8:
    case Op::ByteArray8:
      return pushString(Kind::Binary, number(8));
    case Op::ShortBinUnicode:
      return pushString(Kind::Text, number(1));
    case Op::BinUnicode:
      return pushString(Kind::Text, number(4));
    case Op::BinUnicode8:
      return pushString(Kind::Text, number(8));
    case Op::EmptyTuple:
    case Op::EmptyList:
      return push({Kind::List});
    case Op::EmptyDict:
      return push({Kind::Dictionary});
    default:
      return false;
    }
  }

  bool combine(Op op) {
    switch (op) {
    case Op::Tuple1:
      return push({.kind = Kind::List, .items = pop(1)});
    case Op::Tuple2:
      return push({.kind = Kind::List, .items = pop(2)});
    case Op::Tuple3:
      return push({.kind = Kind::List, .items = pop(3)});
    case Op::Tuple:
      return push({.kind = Kind::List, .items = popToMark()});
    case Op::StackGlobal:
      pop(2);
      return push({});
    case Op::Reduce:
    case Op::NewObj:
      return push({.kind = Kind::Call, .items = pop(2)});
    case Op::Append:
    case Op::Build:
      return extendTop(pop(1));
    case Op::SetItem:
      return extendTop(pop(2));
    case Op::Appends:
    case Op::SetItems:
      return extendTop(popToMark());
    default:
      return false;
    }
  }

  bool remember(Op op) {
    switch (op) {
    case Op::Proto:
      skip(1);
      return true;
    case Op::Frame:
      skip(8);
      return true;
    case Op::Mark:
      marks_.push_back(stack_.size());
      return true;
    case Op::BinPut:
      return memoize(number(1));
    case Op::LongBinPut:
      return memoize(number(4));
    case Op::Memoize:
      return memoize(std::ssize(memo_));
    case Op::BinGet:
      return recall(number(1));
    case Op::LongBinGet:
      return recall(number(4));
    default:
      return false;
    }
  }

  bool push(Object object) {
    stack_.push_back(objects_.size());
    objects_.push_back(std::move(object));
    return true;
  }

  bool pushSigned(int64_t count) {
    if (count > 8) {
      skip(count);
      return push({});
    }
    const int64_t unused = count == 0 ? 0 : 64 - 8 * count;
    return push({Kind::Integer, number(count) << unused >> unused});
  }

  bool pushString(Kind kind, int64_t count) {
    skip(count);
    return push({kind, at_ - count, count});
  }

  bool extendTop(const std::vector<uint32_t> &items) {
    std::vector<uint32_t> &all = objects_[top()].items;
    all.insert(all.end(), items.begin(), items.end());
    return true;
  }

  bool memoize(int64_t key) {
    memo_[key] = top();
    return true;
  }

  bool recall(int64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end())
      fail("it refers to an object that it lacks");
    stack_.push_back(found->second);
    return true;
  }

  uint32_t top() const {
    if (stack_.empty())
      fail("an operand is missing");
    return stack_.back();
  }

  std::vector<uint32_t> pop(size_t count) {
    if (count > stack_.size())
      fail("an operand is missing");
    std::vector<uint32_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<uint32_t> popToMark() {
    if (marks_.empty() || marks_.back() > stack_.size())
      fail("a mark is missing");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  void skip(int64_t count) {
    if (count < 0 || count > bytes_.size() - at_)
      fail("it is truncated");
    at_ += count;
  }

  void skipLine() {
    while (number(1) != '\n')
      ;
  }

  /// A little-endian number of at most 8 bytes.
  int64_t number(int64_t count) {
    constexpr int64_t kWindowBytes = 1 << 14;
    const int64_t from = at_;
    skip(count);
    if (at_ > windowStart_ + std::ssize(window_)) {
      windowStart_ = from;
      window_ = bytes_.read(from, std::min(kWindowBytes, bytes_.size() - from));
    }
    int64_t value = 0;
    window_.copy(reinterpret_cast<char *>(&value), count, from - windowStart_);
    return value;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError("{}: byte {}: cannot read the pickle: {}", bytes_.name(), start_, cause);
  }

  const Bytes &bytes_;
  std::vector<Object> &objects_;
  /// Of the current operation.
  int64_t start_ = 0;
  int64_t at_ = 0;
  int64_t windowStart_ = 0;
  std::string window_;
  std::vector<uint32_t> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<int64_t, uint32_t> memo_;
};

} // namespace

Pickle::Pickle(const Bytes &bytes) : bytes_(bytes) { root_ = Machine(bytes, objects_).run(); }

const Object *Pickle::item(const Object *object, size_t index) const {
  return object && index < object->items.size() ? &objects_[object->items[index]] : nullptr;
}

std::string Pickle::text(const Object *object) const {
  constexpr int64_t kMaxBytes = 1 << 8;
  const bool isString = object && (object->kind == Kind::Binary || object->kind == Kind::Text);
  return isString && object->bytes <= kMaxBytes ? bytes_.read(object->value, object->bytes) : "";
}

} // namespace dtc::data
