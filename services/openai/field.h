#ifndef LOCKSTEP_SERVICES_OPENAI_FIELD_H_
#define LOCKSTEP_SERVICES_OPENAI_FIELD_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/token.h"
#include "services/openai/json.h"

namespace lockstep::openai {

// How many items the lists of one kind may have, over a whole request.
struct Quota {
  std::string_view items;  // What they are, in the plural.
  int64_t limit = 0;
  std::string_view flag;  // The one that sets the limit, if any.
  int64_t used = 0;
};

// A place in a request's JSON. One that is absent or null reads as nothing. So
// does one of the wrong type, which also leaves an error that names the place:
// a reader goes on, and the first error is reported at the end.
class Field {
 public:
  // `value` may be null. It and `first_error` must outlive the field.
  Field(const Json* value, std::string path, absl::Status& first_error);

  bool given() const { return value_ != nullptr; }
  // Null if it is not given.
  const Json& json() const;

  Field operator[](std::string_view key) const;
  // Counts the items of an array or object, without reading them. False, and a
  // TooLarge error, if they are too many.
  bool Fits(Quota& quota) const;
  // Visits nothing unless the array fits, and stops at the first error.
  void ForEach(Quota& quota, absl::FunctionRef<void(const Field&)> visit) const;

  std::optional<bool> Bool() const;
  std::optional<int> Int(int least = std::numeric_limits<int>::min()) const;
  // A negative number gives its two's complement.
  std::optional<uint64_t> Bits() const;
  std::optional<float> Float() const;
  std::optional<std::string> String() const;
  std::vector<TokenId> Ids() const;
  // Null if it is not given.
  const Json* Object() const;

  // This field, which must be given.
  const Field& Required() const;
  // Leaves the error "PATH `complaint`".
  void Refuse(std::string_view complaint) const;
  // Leaves the error "PATH must be `expected`, not ...".
  void RefuseValue(std::string_view expected) const;

 private:
  // True if it is given and `matches`.
  bool Expect(bool matches, std::string_view expected) const;
  Field Item(size_t index) const;

  const Json* value_;
  std::string path_;
  absl::Status& first_error_;
};

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_FIELD_H_
