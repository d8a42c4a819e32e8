#include "services/openai/http/request_reader.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/status_macros.h"
#include "services/text/request_error.h"
#include "services/text/request_id.h"

namespace lockstep::http {
namespace {

namespace beast = boost::beast;

std::string DecodePath(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] == '%' && i + 2 < target.size() &&
        absl::ascii_isxdigit(target[i + 1]) &&
        absl::ascii_isxdigit(target[i + 2])) {
      path += absl::HexStringToBytes({&target[i + 1], 2});
      i += 2;
    } else {
      path += target[i];
    }
  }
  return path.empty() ? "/" : path;
}

}  // namespace

struct RequestReader::CountedBody {
  explicit CountedBody(BodyMemory& memory) : memory(memory) {}
  CountedBody(const CountedBody&) = delete;
  ~CountedBody() { memory.counted_bytes -= counted_bytes; }

  BodyMemory& memory;
  size_t counted_bytes = 0;
  std::string text;
};

RequestReader::RequestReader(BodyMemory& memory)
    : memory_(memory), body_(std::make_shared<CountedBody>(memory)) {
  header_limit(kMaxHeadBytes);
  // Beast's check would come before that of the key.
  body_limit(std::numeric_limits<uint64_t>::max());
}

absl::StatusOr<bool> RequestReader::ReadHead(std::string& input) {
  // Some clients end a body with a line break that they do not count.
  if (!got_some()) input.erase(0, input.find_first_not_of("\r\n"));
  RETURN_IF_ERROR(Put(input));
  return is_header_done();
}

absl::StatusOr<bool> RequestReader::ReadBody(std::string& input) {
  eager(true);
  if (!is_done()) RETURN_IF_ERROR(Put(input));
  if (!is_done() && input.size() > kMaxHeadBytes) {
    return Invalid("a chunk's size line or the trailer is over %d bytes",
                   kMaxHeadBytes);
  }
  return is_done();
}

absl::Status RequestReader::CheckContentLength() const {
  return CheckBodySize(content_length().value_or(0));
}

Body RequestReader::TakeBody() {
  const std::shared_ptr<CountedBody> body = std::move(body_);
  return {body, &body->text};
}

absl::Status RequestReader::Put(std::string& input) {
  if (input.empty()) return absl::OkStatus();
  ErrorCode error;
  input.erase(
      0, put(boost::asio::const_buffer(input.data(), input.size()), error));
  RETURN_IF_ERROR(refusal_);
  if (!error || error == beast::http::error::need_more) return absl::OkStatus();
  if (error == beast::http::error::header_limit) {
    return Error(absl::StatusCode::kOutOfRange,
                 "the request's headers are over the limit of %d bytes",
                 kMaxHeadBytes);
  }
  return Invalid("not a valid HTTP/1.1 request: %s", error.message());
}

absl::Status RequestReader::CheckBodySize(uint64_t bytes) const {
  if (bytes <= memory_.max_body_bytes) return absl::OkStatus();
  return TooLarge(absl::StrFormat(
      "the request's body is over the limit of %d bytes (--max-request-bytes)",
      memory_.max_body_bytes));
}

// Bytes count as they come, since a length that is only announced costs a
// client nothing.
absl::Status RequestReader::AddToBody(Text bytes) {
  const size_t size = body_->text.size() + bytes.size();
  RETURN_IF_ERROR(CheckBodySize(size));
  const size_t counted = size - std::min(size, BodyMemory::kUncountedBytes);
  const size_t more = counted - std::exchange(body_->counted_bytes, counted);
  const size_t limit = BodyMemory::kLargestBodies * memory_.max_body_bytes;
  memory_.counted_bytes += more;
  if (memory_.counted_bytes > limit && more > 0) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the bodies that are being read would pass the limit of %d "
                 "bytes (%d times --max-request-bytes); try again",
                 limit, BodyMemory::kLargestBodies);
  }
  body_->text.append(bytes.data(), bytes.size());
  return absl::OkStatus();
}

void RequestReader::on_request_impl(beast::http::verb verb, Text method,
                                    Text target, int version,
                                    ErrorCode& /*error*/) {
  wants_head_only_ = verb == beast::http::verb::head;
  head_.method = wants_head_only_ ? "GET" : std::string(method);
  std::string_view path = target;
  // The form that is sent to a proxy. Its host overrides the header.
  if (const std::optional<std::string_view> rest = AfterWebScheme(path)) {
    head_.host = rest->substr(0, rest->find_first_of("/?"));
    path = rest->substr(head_.host.size());
  }
  head_.path = DecodePath(path);
  is_http_1_1_ = version >= 11;
}

void RequestReader::on_field_impl(beast::http::field field, Text name,
                                  Text value, ErrorCode& /*error*/) {
  using Field = beast::http::field;
  if (field == Field::authorization) {
    head_.authorization = std::string(value);
  } else if (field == Field::host && head_.host.empty()) {
    head_.host = std::string(value);
  } else if (field == Field::origin) {
    head_.origin = std::string(value);
  } else if (beast::iequals(name, kRequestIdHeader)) {
    head_.request_id = std::string(value);
  } else if (field == Field::expect) {
    expects_continue_ = beast::iequals(value, "100-continue");
  } else if (field == Field::transfer_encoding &&
             !beast::iequals(value, "chunked")) {
    // Beast would take such a body for the next request.
    refusal_ = Invalid("the only Transfer-Encoding is chunked");
  } else if (field == Field::content_encoding &&
             !beast::iequals(value, "identity")) {
    refusal_ = Invalid("a body with a Content-Encoding is not supported");
  }
}

size_t RequestReader::on_body_impl(Text bytes, ErrorCode& error) {
  refusal_.Update(AddToBody(bytes));
  if (!refusal_.ok()) error = beast::http::error::body_limit;
  return bytes.size();
}

}  // namespace lockstep::http
