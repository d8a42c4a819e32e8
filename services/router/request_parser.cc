#include "services/router/request_parser.h"

#include <cstdint>
#include <map>
#include <string>

#include "core/status_macros.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/gzip_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"
#include "services/text/request_error.h"
#include "services/text/request_limits.h"

namespace lockstep {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;

constexpr int kMaxImages = 1024;

// The code is the one that any gRPC server of this version gives.
absl::Status Malformed(const google::protobuf::Descriptor& type) {
  return Error(absl::StatusCode::kUnimplemented,
               "the request holds no valid %s; is each of its strings UTF-8?",
               type.full_name());
}

// The parser keeps a field in any other form as an unknown one.
bool IsFormOf(const FieldDescriptor& field, WireFormatLite::WireType form) {
  if (field.is_packable() &&
      form == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
    return true;
  }
  return form == WireFormatLite::WireTypeForFieldType(
                     static_cast<WireFormatLite::FieldType>(field.type()));
}

// Counts the elements of each list over a whole request, and stops at the first
// that is too many. It leaves out lists of numbers, which grow little.
class ListCounter {
 public:
  ListCounter(std::string_view bytes, const RequestLimits& limits)
      : input_(reinterpret_cast<const uint8_t*>(bytes.data()),
               static_cast<int>(bytes.size())),
        limits_(limits) {}

  // It recurses only as deep as the schema goes.
  absl::Status Read(const google::protobuf::Descriptor& type) {
    while (const uint32_t tag = input_.ReadTag()) {
      RETURN_IF_ERROR(ReadField(type, tag));
    }
    return input_.ConsumedEntireMessage() ? absl::OkStatus() : Malformed(type);
  }

 private:
  absl::Status ReadField(const google::protobuf::Descriptor& type,
                         uint32_t tag) {
    const WireFormatLite::WireType form = WireFormatLite::GetTagWireType(tag);
    // No proto3 message has a group, and it could hide any number of fields.
    if (form == WireFormatLite::WIRETYPE_START_GROUP) return Malformed(type);
    const FieldDescriptor* field =
        type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (field != nullptr && !IsFormOf(*field, form)) field = nullptr;
    if (field == nullptr || (field->is_repeated() && !field->is_packable())) {
      RETURN_IF_ERROR(Count(field));
    }
    if (field == nullptr || field->message_type() == nullptr) {
      return WireFormatLite::SkipField(&input_, tag) ? absl::OkStatus()
                                                     : Malformed(type);
    }
    const auto outer = input_.ReadLengthAndPushLimit();
    absl::Status inner = Read(*field->message_type());
    input_.PopLimit(outer);
    return inner;
  }

  // Null stands for all unknown fields.
  absl::Status Count(const FieldDescriptor* field) {
    const int count = ++counts_[field];
    const std::string_view name =
        field != nullptr ? std::string_view(field->name()) : "unknown fields";
    const auto describe = [&](int limit) {
      return absl::StrFormat("there are at least %d %s, over the limit of %d",
                             count, name, limit);
    };
    const auto check_size = [&](int limit, const char* suffix) {
      return count <= limit ? absl::OkStatus()
                            : TooLarge(describe(limit) + suffix);
    };
    if (name == "prompts" || name == "prompt_ids") {
      return check_size(limits_.max_prompts, " (--max-prompts)");
    }
    if (name == "stop_strings") {
      return check_size(limits_.max_stop_strings, " (--max-stop-strings)");
    }
    if (name == "logit_bias") return check_size(kMaxBiasedTokens, "");
    // Fields that we do not know get the limit of a conversation's lists.
    const int limit = name == "images" ? kMaxImages : kMaxConversationItems;
    if (count <= limit) return absl::OkStatus();
    return absl::InvalidArgumentError(describe(limit));
  }

  google::protobuf::io::CodedInputStream input_;
  const RequestLimits& limits_;
  std::map<const FieldDescriptor*, int> counts_;
};

// gzip's first byte is no valid tag. That of zlib, which gRPC calls deflate, is
// field 15 as a number, which no request has.
bool IsCompressed(std::string_view bytes) {
  if (bytes.size() < 2) return false;
  const int head =
      (static_cast<uint8_t>(bytes[0]) << 8) | static_cast<uint8_t>(bytes[1]);
  return head == 0x1F8B || (bytes[0] == 0x78 && head % 31 == 0);
}

absl::StatusOr<std::string> Inflate(std::string_view bytes, int max_bytes) {
  google::protobuf::io::ArrayInputStream compressed(
      bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::GzipInputStream plain(&compressed);
  std::string inflated;
  const void* piece = nullptr;
  for (int size = 0; plain.Next(&piece, &size);) {
    if (std::ssize(inflated) + size > max_bytes) {
      return TooLarge(
          absl::StrFormat("the request inflates to over the limit of %d bytes "
                          "(--max-request-bytes)",
                          max_bytes));
    }
    inflated.append(static_cast<const char*>(piece), size);
  }
  if (plain.ZlibErrorCode() >= 0) return inflated;
  return Invalid("the request's compression is damaged");
}

}  // namespace

absl::Status ParseRequest(std::string_view bytes, const ServerLimits& limits,
                          google::protobuf::Message& request) {
  std::string inflated;
  if (IsCompressed(bytes)) {
    ASSIGN_OR_RETURN(inflated, Inflate(bytes, limits.max_request_bytes));
    bytes = inflated;
  }
  const google::protobuf::Descriptor& type = *request.GetDescriptor();
  RETURN_IF_ERROR(ListCounter(bytes, limits.request).Read(type));
  if (request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::OkStatus();
  }
  return Malformed(type);
}

}  // namespace lockstep
