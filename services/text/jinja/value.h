#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_VALUE_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_VALUE_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "services/text/jinja/context.h"

namespace lockstep::jinja {

struct Arguments;
struct Generator;
struct Namespace;
class Dict;
class Object;
class Sequence;

// A missing variable, attribute or item. It prints as nothing, is false and
// iterates as empty; most other uses are errors.
struct Undefined {
  std::string_view name;
};

struct None {};

// An integer past int64_t, such as a schema's `maximum`. It prints and
// compares.
struct HugeInt {
  uint64_t value;
};

// A string that went through `safe` or `escape`. Adding a plain string to it
// escapes that string, even though chat templates do not escape their output.
struct Markup {
  std::string_view text;
};

// A Python value: a view of memory that outlives the render.
struct Value : std::variant<Undefined, None, bool, int64_t, HugeInt, double,
                            std::string_view, Markup, const Sequence*,
                            const Dict*, Namespace*, Generator*, Object*> {
  using variant::variant;

  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(*this);
  }
  template <typename T>
  T As() const {
    return std::get<T>(*this);
  }

  bool IsString() const { return Is<std::string_view>() || Is<Markup>(); }
  // As in Python, a bool is an integer.
  bool IsInteger() const { return Is<int64_t>() || Is<bool>(); }
  bool IsNumber() const { return IsInteger() || Is<double>() || Is<HugeInt>(); }

  // Each fails on a value of another type.
  std::string_view AsString() const;
  int64_t AsInteger() const;
  double AsDouble() const;

  bool IsTrue() const;
  std::string_view TypeName() const;
};

using Items = std::pmr::vector<Value>;

inline Value Count(size_t count) { return static_cast<int64_t>(count); }

// Fails with "expected `wanted`, not ...", or names what is undefined.
[[noreturn]] void FailOnType(const Value& value, std::string_view wanted);

// Items at even strides of an array, or of the integers, so that slicing,
// reversing and range() take constant time.
class Sequence {
 public:
  enum class Kind { kList, kTuple, kRange, kKeys, kValues, kItems };

  struct Iterator {
    Value operator*() const { return (*sequence)[index]; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;

    const Sequence* sequence;
    size_t index;
  };

  Sequence(std::span<const Value> items, Kind kind)
      : items_(items.data()), size_(items.size()), kind_(kind) {}
  static Sequence Range(int64_t start, int64_t step, size_t size);

  Kind kind() const { return kind_; }
  // Whether it has positions, which the views of a dict lack.
  bool indexable() const { return kind_ <= Kind::kRange; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Value operator[](size_t index) const;
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

  // `size` items from position `start`, all of which exist.
  Sequence Slice(int64_t start, int64_t step, size_t size) const;
  Sequence Reversed() const;
  // The items side by side, copied only if they are not so already.
  std::span<const Value> Contiguous(Context& context) const;

 private:
  const Value* items_;  // Unused by a range.
  int64_t start_ = 0;
  int64_t step_ = 1;
  size_t size_;
  Kind kind_;
};

// `items` must outlive the render, as those of NewItems() do.
Value MakeSequence(Context& context, std::span<const Value> items,
                   Sequence::Kind kind = Sequence::Kind::kList);
Value MakePair(Context& context, const Value& first, const Value& second);
inline Items& NewItems(Context& context) {
  return context.New<Items>(&context);
}

// A mapping in insertion order.
class Dict {
 public:
  explicit Dict(Context& context)
      : context_(context), keys_(&context), values_(&context) {}

  std::span<const Value> keys() const { return keys_; }
  std::span<const Value> values() const { return values_; }
  size_t size() const { return keys_.size(); }
  // The (key, value) tuples.
  std::span<const Value> Pairs() const;

  // Both fail on a key that is not hashable.
  std::optional<Value> Find(const Value& key) const;
  void Set(const Value& key, const Value& value);
  // Sets every entry of `other`.
  void Update(const Dict& other);
  void Clear();

 private:
  using Index = std::pmr::unordered_map<std::string_view, size_t>;

  size_t PositionOf(const Value& key) const;

  Context& context_;
  Items keys_;
  Items values_;
  Index* index_ = nullptr;  // Of the string keys, once there are many.
};

inline Dict& NewDict(Context& context) { return context.New<Dict>(context); }

// The one kind of value that a template may change.
struct Namespace {
  explicit Namespace(Context& context) : attributes(context) {}
  // Fails on a name that transformers refuses.
  static void CheckName(std::string_view name);

  Dict attributes;
};

// What `map`, `select` and their like return. It is always true, has no length
// and yields its items once.
struct Generator {
  explicit Generator(const Sequence& items) : remaining(items) {}
  void Skip(size_t count) {
    remaining = remaining.Slice(static_cast<int64_t>(count), 1,
                                remaining.size() - count);
  }

  Sequence remaining;
};

Value MakeGenerator(Context& context, std::span<const Value> items);

// A function, bound method, macro or `loop`.
class Object {
 public:
  virtual ~Object() = default;
  virtual Value Call(const Arguments& arguments) = 0;
  virtual Value Attribute(std::string_view name) { return Undefined{name}; }
};

bool IsIterable(const Value& value);
bool IsHashable(Context& context, const Value& value);
// What a `for` would visit. It uses up a generator.
Sequence Iterate(Context& context, const Value& value);
size_t Length(Context& context, const Value& value);

// Python's `==`, and its ordering, which fails on unlike types.
bool Equals(Context& context, const Value& left, const Value& right);
std::partial_ordering Compare(Context& context, const Value& left,
                              const Value& right);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_VALUE_H_
