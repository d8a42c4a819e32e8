#ifndef LOCKSTEP_SERVICES_CLI_VERSION_H_
#define LOCKSTEP_SERVICES_CLI_VERSION_H_

#include <string_view>

namespace lockstep {

// What --version prints: a line each for the version, commit and features.
std::string_view VersionText();

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_VERSION_H_
