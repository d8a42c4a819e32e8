#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_RENDERER_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_RENDERER_H_

#include <string_view>

#include "services/text/jinja/context.h"
#include "services/text/jinja/syntax.h"
#include "services/text/jinja/value.h"

namespace lockstep::jinja {

// Runs a template's statements. The text lives in `context`. Throws
// TemplateError.
std::string_view Render(Context& context, const Block& root,
                        const Dict& variables);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_RENDERER_H_
