#include "services/text/jinja/template.h"

#include "core/status_macros.h"
#include "services/text/jinja/error.h"
#include "services/text/jinja/parser.h"
#include "services/text/jinja/renderer.h"

namespace lockstep::jinja {

absl::StatusOr<Template> Template::Parse(std::string_view source) {
  try {
    return Template(std::make_shared<const Block>(jinja::Parse(source)));
  } catch (const TemplateError& error) {
    return Invalid("line %d: %s", error.line(), error.what());
  }
}

absl::StatusOr<std::string> Template::Render(
    const MakeVariables& make_variables) const {
  Context context;
  try {
    return std::string(jinja::Render(context, *root_, make_variables(context)));
  } catch (const TemplateError& error) {
    // A fault in the variables comes before any line.
    if (context.line() == 0) return Invalid("%s", error.what());
    return Invalid("line %d: %s", context.line(), error.what());
  }
}

}  // namespace lockstep::jinja
