#include "services/cli/version.h"

#include "commit.h"

namespace lockstep {

std::string_view VersionText() {
  return "lockstep " LOCKSTEP_VERSION "\ncommit: " LOCKSTEP_COMMIT
         "\nfeatures: " LOCKSTEP_FEATURES "\n";
}

}  // namespace lockstep
