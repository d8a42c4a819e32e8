// The sequences and dicts that value.h declares.

#include "services/text/jinja/error.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

Sequence Sequence::Range(int64_t start, int64_t step, size_t size) {
  return Sequence({}, Kind::kRange).Slice(start, step, size);
}

Value Sequence::operator[](size_t index) const {
  const int64_t position = start_ + static_cast<int64_t>(index) * step_;
  return kind_ == Kind::kRange ? Value(position) : items_[position];
}

Sequence Sequence::Slice(int64_t start, int64_t step, size_t size) const {
  Sequence slice = *this;
  slice.size_ = size;
  // The products are formed only where they name an item, and so cannot
  // overflow.
  slice.start_ = size > 0 ? start_ + start * step_ : 0;
  slice.step_ = size > 1 ? step * step_ : 1;
  return slice;
}

Sequence Sequence::Reversed() const {
  return Slice(static_cast<int64_t>(size_) - 1, -1, size_);
}

std::span<const Value> Sequence::Contiguous(Context& context) const {
  if (kind_ != Kind::kRange && step_ == 1) return {items_ + start_, size_};
  Items& copy = NewItems(context);
  copy.reserve(size_);
  for (const Value item : *this) copy.push_back(item);
  return copy;
}

Value MakeSequence(Context& context, std::span<const Value> items,
                   Sequence::Kind kind) {
  return &context.New<Sequence>(items, kind);
}

Value MakePair(Context& context, const Value& first, const Value& second) {
  Items& items = NewItems(context);
  items = {first, second};
  return MakeSequence(context, items, Sequence::Kind::kTuple);
}

Value MakeGenerator(Context& context, std::span<const Value> items) {
  return &context.New<Generator>(Sequence(items, Sequence::Kind::kList));
}

std::span<const Value> Dict::Pairs() const {
  Items& pairs = NewItems(context_);
  pairs.reserve(size());
  for (size_t i = 0; i < size(); ++i) {
    pairs.push_back(MakePair(context_, keys_[i], values_[i]));
  }
  return pairs;
}

size_t Dict::PositionOf(const Value& key) const {
  if (key.IsString()) {
    const std::string_view name = context_.Scan(key.AsString());
    if (index_ != nullptr) {
      const auto entry = index_->find(name);
      return entry == index_->end() ? size() : entry->second;
    }
    for (size_t i = 0; i < size(); ++i) {
      if (keys_[i].IsString() && keys_[i].AsString() == name) return i;
    }
    return size();
  }
  if (!IsHashable(context_, key)) Fail("a %s cannot be a key", key.TypeName());
  size_t position = 0;
  while (position < size() && !Equals(context_, keys_[position], key))
    ++position;
  return position;
}

std::optional<Value> Dict::Find(const Value& key) const {
  const size_t position = PositionOf(key);
  if (position == size()) return std::nullopt;
  return values_[position];
}

void Dict::Set(const Value& key, const Value& value) {
  constexpr size_t kLeastIndexedSize = 16;
  const size_t position = PositionOf(key);
  if (position < size()) {
    values_[position] = value;
    return;
  }
  keys_.push_back(key);
  values_.push_back(value);
  if (size() < kLeastIndexedSize) return;
  const size_t first_unindexed = index_ == nullptr ? 0 : position;
  if (index_ == nullptr) index_ = &context_.New<Index>(&context_);
  for (size_t i = first_unindexed; i < size(); ++i) {
    if (keys_[i].IsString()) index_->emplace(keys_[i].AsString(), i);
  }
}

void Dict::Update(const Dict& other) {
  context_.Step(other.size());
  for (size_t i = 0; i < other.size(); ++i)
    Set(other.keys_[i], other.values_[i]);
}

void Dict::Clear() {
  keys_.clear();
  values_.clear();
  index_ = nullptr;
}

void Namespace::CheckName(std::string_view name) {
  if (name.starts_with('_'))
    Fail("a namespace cannot hold '%.100s': it starts with '_'", name);
}

}  // namespace lockstep::jinja
