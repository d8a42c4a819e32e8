#include "protos/rpc/status.h"

#include <string>

namespace lockstep::rpc {
namespace {

// Clients take 8 KiB of headers, and percent-encoding may triple the length.
constexpr size_t kMaxStatusMessageBytes = 2000;

bool IsUtf8Continuation(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

// The two libraries number their codes alike.

grpc::Status ToGrpcStatus(const absl::Status& status) {
  std::string message(status.message());
  if (message.size() > kMaxStatusMessageBytes) {
    size_t end = kMaxStatusMessageBytes;
    while (end > 0 && IsUtf8Continuation(message[end])) --end;
    message.resize(end);
    message += "...";
  }
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

absl::Status FromGrpcStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

}  // namespace lockstep::rpc
