#ifndef LOCKSTEP_SERVICES_CLI_COMMANDS_TO_TRY_H_
#define LOCKSTEP_SERVICES_CLI_COMMANDS_TO_TRY_H_

#include <string>
#include <vector>

#include "services/text/text_support.h"

namespace lockstep {

// How to reach a server.
struct ServerContact {
  std::string grpc;
  std::string http;  // Empty if it is off.
  bool tls = false;
  bool needs_key = false;
};

// Shell commands that call it from this machine. They ask only for what its
// default model can do: a base model has no chat template, and one with random
// weights may have no tokenizer.
std::vector<std::string> CommandsToTry(const ServerContact& server,
                                       TextSupport support);

// Such as "http://127.0.0.1:8000".
std::string HttpUrl(const std::string& address, bool tls);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_COMMANDS_TO_TRY_H_
