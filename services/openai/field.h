#ifndef LOCKSTEP_SERVICES_OPENAI_FIELD_H_
#define LOCKSTEP_SERVICES_OPENAI_FIELD_H_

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
  // Stops at the first error.
  void ForEach(absl::FunctionRef<void(const Field&)> visit) const;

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
