#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_TEMPLATE_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_TEMPLATE_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "services/text/jinja/context.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

struct Block;

// A parsed Jinja template, in the dialect that transformers sets up for chat.
// Immutable and thread-safe. Every error is InvalidArgument, and starts with
// the line that it arose at.
class Template {
 public:
  // Makes a render's variables in its context. Their strings are not copied.
  using MakeVariables = std::function<const Dict&(Context&)>;

  static absl::StatusOr<Template> Parse(std::string_view source);

  absl::StatusOr<std::string> Render(const MakeVariables& make_variables) const;

 private:
  explicit Template(std::shared_ptr<const Block> root)
      : root_(std::move(root)) {}

  std::shared_ptr<const Block> root_;
};

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_TEMPLATE_H_
