#include "services/cli/limit_flags.h"

#include <array>
#include <chrono>
#include <cstdint>

#include "absl/flags/flag.h"
#include "core/status_macros.h"
#include "protos/rpc/endpoint.h"
#include "services/cli/flags.h"
#include "worker/option_checks.h"

ABSL_FLAG(int, max_request_bytes, lockstep::ServerLimits().max_request_bytes,
          "The largest gRPC request or HTTP body");
ABSL_FLAG(int, max_json_depth, lockstep::RequestLimits().max_json_depth,
          "How deeply JSON in a request may nest");
ABSL_FLAG(int, max_prompts, lockstep::RequestLimits().max_prompts,
          "The most prompts in one call; over HTTP, times `n`");
ABSL_FLAG(int, max_choices, lockstep::ServerLimits().max_choices,
          "The largest `n` over HTTP");
ABSL_FLAG(int, max_stop_strings, lockstep::RequestLimits().max_stop_strings,
          "The most stop strings in a request");
ABSL_FLAG(int, max_stop_string_bytes,
          lockstep::RequestLimits().max_stop_string_bytes,
          "The longest stop string");
ABSL_FLAG(int64_t, max_bulk_bytes, lockstep::RequestLimits().max_bulk_bytes,
          "The most logits, snapshots, logprobs and whole answers that are "
          "held for clients");
ABSL_FLAG(int, max_open_requests, lockstep::ServerLimits().max_open_requests,
          "The most prompts and choices that are not yet answered in full");
ABSL_FLAG(int, max_connections, lockstep::ServerLimits().max_connections,
          "The most connections, for gRPC and for HTTP each");
ABSL_FLAG(double, idle_timeout,
          std::chrono::duration<double>(lockstep::ServerLimits().idle_timeout)
              .count(),
          "Closes a connection with no call, or whose HTTP client has stalled");
ABSL_FLAG(
    double, header_timeout,
    std::chrono::duration<double>(lockstep::ServerLimits().header_timeout)
        .count(),
    "How long a handshake, or the head of an HTTP request, may take to arrive");

namespace lockstep {
namespace {

constexpr auto kLimitFlags = std::to_array<FlagUse>({
    {"max-request-bytes", "N"},
    {"max-json-depth", "N"},
    {"max-prompts", "N"},
    {"max-choices", "N"},
    {"max-stop-strings", "N"},
    {"max-stop-string-bytes", "N"},
    {"max-bulk-bytes", "N"},
    {"max-open-requests", "N"},
    {"max-connections", "N"},
    {"idle-timeout", "SECONDS"},
    {"header-timeout", "SECONDS"},
});

absl::Status CheckLimitRanges(const ServerLimits& limits) {
  constexpr int kMaxCount = 1 << 20;
  constexpr int kDeepestJson = 256;  // JSON is printed by recursion.
  const RequestLimits& request = limits.request;
  for (const absl::Status& check : {
           CheckRange("max-request-bytes", limits.max_request_bytes, 1,
                      rpc::kMaxMessageBytes),
           CheckRange("max-json-depth", request.max_json_depth, 1,
                      kDeepestJson),
           CheckRange("max-prompts", request.max_prompts, 1, kMaxCount),
           CheckRange("max-choices", limits.max_choices, 1, kMaxCount),
           CheckRange("max-stop-strings", request.max_stop_strings, 0,
                      kMaxCount),
           CheckRange("max-stop-string-bytes", request.max_stop_string_bytes, 1,
                      kMaxCount),
           CheckRange("max-open-requests", limits.max_open_requests, 1,
                      kMaxCount),
           CheckRange("max-connections", limits.max_connections, 1, kMaxCount),
       }) {
    RETURN_IF_ERROR(check);
  }
  if (request.max_bulk_bytes < 0) {
    return Invalid("--max-bulk-bytes is %d; it must be at least 0",
                   request.max_bulk_bytes);
  }
  return absl::OkStatus();
}

}  // namespace

std::span<const FlagUse> LimitFlags() { return kLimitFlags; }

absl::StatusOr<ServerLimits> ServerLimitsFromFlags() {
  constexpr double kLeastSeconds = 0.001;
  ServerLimits limits{
      .request = {.max_prompts = absl::GetFlag(FLAGS_max_prompts),
                  .max_stop_strings = absl::GetFlag(FLAGS_max_stop_strings),
                  .max_stop_string_bytes =
                      absl::GetFlag(FLAGS_max_stop_string_bytes),
                  .max_json_depth = absl::GetFlag(FLAGS_max_json_depth),
                  .max_bulk_bytes = absl::GetFlag(FLAGS_max_bulk_bytes)},
      .max_request_bytes = absl::GetFlag(FLAGS_max_request_bytes),
      .max_choices = absl::GetFlag(FLAGS_max_choices),
      .max_open_requests = absl::GetFlag(FLAGS_max_open_requests),
      .max_connections = absl::GetFlag(FLAGS_max_connections)};
  RETURN_IF_ERROR(CheckLimitRanges(limits));
  ASSIGN_OR_RETURN(limits.idle_timeout,
                   Timeout("idle-timeout", absl::GetFlag(FLAGS_idle_timeout),
                           kLeastSeconds));
  ASSIGN_OR_RETURN(limits.header_timeout,
                   Timeout("header-timeout",
                           absl::GetFlag(FLAGS_header_timeout), kLeastSeconds));
  return limits;
}

}  // namespace lockstep
