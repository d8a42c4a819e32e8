#include "services/text/jinja/template.h"

#include "core/status_macros.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/parser.h"
#include "services/text/jinja/renderer.h"
#include "services/text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

// Line 0 is for a fault in the variables, which comes before any line.
absl::Status ToStatus(int line, std::string_view message) {
  std::string text = line == 0 ? "" : absl::StrFormat("line %d: ", line);
  // A message quotes a limited number of bytes, which may end within a
  // character.
  while (!message.empty()) text += Encode(Decode(PopFront(message)));
  return Invalid("%s", text);
}

}  // namespace

absl::StatusOr<Template> Template::Parse(std::string_view source) {
  try {
    return Template(std::make_shared<const Block>(jinja::Parse(source)));
  } catch (const TemplateError& error) {
    return ToStatus(error.line(), error.what());
  }
}

absl::StatusOr<std::string> Template::Render(
    const MakeVariables& make_variables) const {
  Context context;
  try {
    return std::string(jinja::Render(context, *root_, make_variables(context)));
  } catch (const TemplateError& error) {
    return ToStatus(context.line(), error.what());
  }
}

}  // namespace lockstep::jinja
