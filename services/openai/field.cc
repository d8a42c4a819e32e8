#include "services/openai/field.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "services/text/request_error.h"

namespace lockstep::openai {
namespace {

// JSON does not tell 5 from 5.0.
bool IsInt(const Json& value, int least) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::trunc(number) && number >= least &&
         number <= std::numeric_limits<int>::max();
}

std::string DescribeValue(const Json& value) {
  if (value.is_array()) return "an array";
  if (value.is_object()) return "an object";
  constexpr size_t kMaxQuotedBytes = 40;
  std::string text = Dump(value);
  return text.size() <= kMaxQuotedBytes ? text : "a long string";
}

}  // namespace

Field::Field(const Json* value, std::string path, absl::Status& first_error)
    : value_(value == nullptr || value->is_null() ? nullptr : value),
      path_(std::move(path)),
      first_error_(first_error) {}

const Json& Field::json() const {
  static const Json kNull;
  return given() ? *value_ : kNull;
}

Field Field::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (const Json* object = Object()) {
    const auto found = object->find(key);
    if (found != object->end()) member = &*found;
  }
  return {member,
          absl::StrCat(path_, ".", absl::string_view(key.data(), key.size())),
          first_error_};
}

bool Field::Fits(Quota& quota) const {
  quota.used += std::ssize(json());
  if (quota.used <= quota.limit) return true;
  std::string message =
      absl::StrFormat("with %s the request has %d %s, over the limit of %d",
                      path_, quota.used, quota.items, quota.limit);
  if (!quota.flag.empty()) absl::StrAppendFormat(&message, " (%s)", quota.flag);
  first_error_.Update(Blame(path_, TooLarge(message)));
  return false;
}

void Field::ForEach(Quota& quota,
                    absl::FunctionRef<void(const Field&)> visit) const {
  if (!Expect(json().is_array(), "an array") || !Fits(quota)) return;
  for (size_t i = 0; i < value_->size() && first_error_.ok(); ++i) {
    visit(Item(i).Required());
  }
}

std::optional<bool> Field::Bool() const {
  if (!Expect(json().is_boolean(), "true or false")) return std::nullopt;
  return value_->get<bool>();
}

std::optional<int> Field::Int(int least) const {
  if (!given()) return std::nullopt;
  if (IsInt(*value_, least)) return static_cast<int>(value_->get<double>());
  RefuseValue(least == std::numeric_limits<int>::min()
                  ? "a 32-bit integer"
                  : absl::StrFormat("a 32-bit integer of %d or more", least));
  return std::nullopt;
}

std::optional<uint64_t> Field::Bits() const {
  if (json().is_number_integer()) return value_->get<uint64_t>();
  if (!Expect(IsInt(json(), std::numeric_limits<int>::min()),
              "a 64-bit integer")) {
    return std::nullopt;
  }
  return value_->get<int64_t>();
}

std::optional<float> Field::Float() const {
  const bool fits = json().is_number() && std::abs(value_->get<double>()) <=
                                              std::numeric_limits<float>::max();
  if (!Expect(fits, "a number that fits in 32 bits")) return std::nullopt;
  return static_cast<float>(value_->get<double>());
}

std::optional<std::string> Field::String() const {
  if (!Expect(json().is_string(), "a string")) return std::nullopt;
  return value_->get<std::string>();
}

// There may be millions, so only a bad one gets a Field of its own.
std::vector<TokenId> Field::Ids() const {
  std::vector<TokenId> ids;
  if (!Expect(json().is_array(), "an array of token ids")) return ids;
  ids.reserve(value_->size());
  for (const Json& id : *value_) {
    if (!IsInt(id, 0)) {
      Item(ids.size()).RefuseValue("a token id");
      break;
    }
    ids.push_back(static_cast<TokenId>(id.get<double>()));
  }
  return ids;
}

const Json* Field::Object() const {
  return Expect(json().is_object(), "an object") ? value_ : nullptr;
}

const Field& Field::Required() const {
  if (!given()) Refuse("is required");
  return *this;
}

void Field::Refuse(std::string_view complaint) const {
  first_error_.Update(Blame(path_, Invalid("%s %s", path_, complaint)));
}

void Field::RefuseValue(std::string_view expected) const {
  Refuse(
      absl::StrFormat("must be %s, not %s", expected, DescribeValue(json())));
}

bool Field::Expect(bool matches, std::string_view expected) const {
  if (given() && !matches) RefuseValue(expected);
  return given() && matches;
}

Field Field::Item(size_t index) const {
  return {&(*value_)[index], absl::StrCat(path_, "[", index, "]"),
          first_error_};
}

}  // namespace lockstep::openai
