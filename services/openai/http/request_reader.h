#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_REQUEST_READER_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_REQUEST_READER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "boost/beast/http/basic_parser.hpp"
#include "services/openai/http/exchange.h"

namespace lockstep::http {

inline constexpr size_t kMaxHeadBytes = 32 << 10;

// The memory of all bodies that are being read or wait to be parsed.
struct BodyMemory {
  static constexpr int kLargestBodies = 16;
  // This much of a body is not counted, so that large ones cannot shut out
  // small ones. The limit on connections bounds it.
  static constexpr size_t kUncountedBytes = 16 << 10;

  explicit BodyMemory(size_t max_body_bytes) : max_body_bytes(max_body_bytes) {}

  const size_t max_body_bytes;
  std::atomic<size_t> counted_bytes = 0;
};

// Parses one request, as its bytes come.
class RequestReader final : private boost::beast::http::basic_parser<true> {
 public:
  // `memory` must outlive the body.
  explicit RequestReader(BodyMemory& memory);

  // These take what they can from the start of `input`, and say whether their
  // part is complete. A head past its limit is OutOfRange.
  absl::StatusOr<bool> ReadHead(std::string& input);
  absl::StatusOr<bool> ReadBody(std::string& input);

  // These two may be asked at any time.
  bool is_complete() const { return is_done(); }
  bool wants_head_only() const { return wants_head_only_; }

  // These need the head.
  Head TakeHead() { return std::move(head_); }
  bool wants_keep_alive() const { return is_http_1_1_ && keep_alive(); }
  bool is_http_1_1() const { return is_http_1_1_; }
  bool expects_continue() const { return is_http_1_1_ && expects_continue_; }
  absl::Status CheckContentLength() const;

  Body TakeBody();

 private:
  struct CountedBody;
  using Text = boost::beast::string_view;
  using ErrorCode = boost::beast::error_code;

  absl::Status Put(std::string& input);
  absl::Status CheckBodySize(uint64_t bytes) const;
  absl::Status AddToBody(Text bytes);

  // NOLINTBEGIN(readability-identifier-naming): Beast's names.
  void on_request_impl(boost::beast::http::verb verb, Text method, Text target,
                       int version, ErrorCode& error) override;
  void on_field_impl(boost::beast::http::field field, Text name, Text value,
                     ErrorCode& error) override;
  size_t on_body_impl(Text bytes, ErrorCode& error) override;
  size_t on_chunk_body_impl(uint64_t /*remain*/, Text bytes,
                            ErrorCode& error) override {
    return on_body_impl(bytes, error);
  }
  void on_response_impl(int /*code*/, Text /*reason*/, int /*version*/,
                        ErrorCode& /*error*/) override {}
  void on_header_impl(ErrorCode& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/,
                         ErrorCode& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/,
                            ErrorCode& /*error*/) override {}
  void on_finish_impl(ErrorCode& /*error*/) override {}
  // NOLINTEND(readability-identifier-naming)

  BodyMemory& memory_;
  std::shared_ptr<CountedBody> body_;
  absl::Status refusal_;  // What a callback found wrong.
  Head head_;
  bool wants_head_only_ = false;
  bool is_http_1_1_ = true;
  bool expects_continue_ = false;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_REQUEST_READER_H_
