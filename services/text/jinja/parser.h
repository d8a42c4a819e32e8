#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_PARSER_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_PARSER_H_

#include <string_view>

#include "services/text/jinja/syntax.h"

namespace lockstep::jinja {

// The syntax tree of a template. Throws TemplateError.
Block Parse(std::string_view source);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_PARSER_H_
