#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_SCOPING_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_SCOPING_H_

#include "services/text/jinja/syntax.h"

namespace lockstep::jinja {

// Fills the `hidden_names` of every scope under `root`, and fails on the
// implicit parameters of a macro, which are not supported.
//
// Jinja, like Python, decides from the source which scope owns a name. One that
// a scope first mentions by assigning it, outside any `if`, and that no outer
// scope mentions, never refers to the caller's variable: an inner loop or macro
// that reads it before the assignment finds it undefined.
void ResolveScopes(Block& root);

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_SCOPING_H_
