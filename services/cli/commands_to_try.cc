#include "services/cli/commands_to_try.h"

#include <cerrno>  // program_invocation_name

#include "absl/flags/flag.h"
#include "absl/flags/reflection.h"
#include "absl/strings/str_format.h"
#include "protos/rpc/address.h"
#include "services/cli/command_line.h"
#include "services/cli/flags.h"

namespace lockstep {
namespace {

struct ExampleCall {
  const char* grpc_method;
  const char* grpc_input;
  const char* http_route;
  const char* http_input;
};

ExampleCall ExampleFor(TextSupport support) {
  constexpr const char* kPrompt = R"("prompt":"Once upon a time")";
  constexpr const char* kMessages =
      R"("messages":[{"role":"user","content":"Hello"}])";
  if (support == TextSupport::kTokenIds) {
    return {"Generate", R"("prompt_ids":[1,2,3])", "completions",
            R"("prompt":[1,2,3])"};
  }
  if (support == TextSupport::kText) {
    return {"Generate", kPrompt, "completions", kPrompt};
  }
  return {"Chat", kMessages, "chat/completions", kMessages};
}

// Where a client on this machine finds a server that listens on `address`.
std::string ClientAddress(const std::string& address) {
  if (rpc::IsWildcardAddress(address)) {
    return "127.0.0.1" + address.substr(address.rfind(':'));
  }
  return address;
}

std::string ClientFlagsFor(const std::string& address, bool tls) {
  const bool is_default =
      address == absl::GetFlagReflectionHandle(FLAGS_grpc).DefaultValue();
  return (is_default ? "" : " --grpc " + ShellQuote(address)) +
         (tls ? " --tls" : "");
}

}  // namespace

std::vector<std::string> CommandsToTry(const ServerContact& server,
                                       TextSupport support) {
  const ExampleCall call = ExampleFor(support);
  const std::string grpc = ClientAddress(server.grpc);
  const char* const key_header =
      server.needs_key ? R"( -H "authorization: Bearer $LOCKSTEP_API_KEY")"
                       : "";
  std::vector<std::string> commands = {
      absl::StrFormat(R"(grpcurl%s%s -d '{%s,"options":{"max_tokens":32}}' %s )"
                      "lockstep.v1.TextModel/%s",
                      server.tls ? "" : " -plaintext", key_header,
                      call.grpc_input, ShellQuote(grpc), call.grpc_method)};
  if (!server.http.empty()) {
    commands.push_back(
        absl::StrFormat(R"(curl%s -H 'content-type: application/json' )"
                        R"(-d '{%s,"max_tokens":32}' %s)",
                        key_header, call.http_input,
                        ShellQuote(HttpUrl(server.http, server.tls) + "/v1/" +
                                   call.http_route)));
  }

  const std::string program = ShellQuote(program_invocation_name);
  const std::string flags = ClientFlagsFor(grpc, server.tls);
  if (support == TextSupport::kText) {
    commands.push_back(absl::StrFormat(
        "%s generate%s --max-tokens 32 'Once upon a time'", program, flags));
  } else if (support != TextSupport::kTokenIds) {
    commands.push_back(absl::StrFormat("%s chat%s", program, flags));
  }
  return commands;
}

std::string HttpUrl(const std::string& address, bool tls) {
  return (tls ? "https://" : "http://") + ClientAddress(address);
}

}  // namespace lockstep
