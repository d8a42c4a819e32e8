#include "services/router/request_parser.h"

#include <cstdint>
#include <map>
#include <string>

#include "core/status_macros.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "services/text/request_checker.h"
#include "services/text/request_error.h"

namespace lockstep {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;

constexpr int kMaxImages = 1024;
// Of messages, of tools, of tool calls, and of fields that we do not know.
constexpr int kMaxListLength = 65'536;

// By field, over the whole request. Null stands for all unknown fields.
using ElementCounts = std::map<const FieldDescriptor*, int>;

// Leaves out lists of numbers, which grow little. False for malformed bytes. It
// recurses only as deep as the schema goes.
bool CountElements(google::protobuf::io::CodedInputStream& input,
                   const google::protobuf::Descriptor& type,
                   ElementCounts& counts) {
  while (const uint32_t tag = input.ReadTag()) {
    const WireFormatLite::WireType form = WireFormatLite::GetTagWireType(tag);
    // No proto3 message has a group, and it could hide any number of fields.
    if (form == WireFormatLite::WIRETYPE_START_GROUP) return false;
    const FieldDescriptor* field =
        type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    // The parser keeps a field in the wrong form as an unknown one.
    const bool known =
        field != nullptr &&
        (form == WireFormatLite::WireTypeForFieldType(
                     static_cast<WireFormatLite::FieldType>(field->type())) ||
         (field->is_packable() &&
          form == WireFormatLite::WIRETYPE_LENGTH_DELIMITED));
    if (!known) {
      ++counts[nullptr];
    } else if (field->is_repeated() && !field->is_packable()) {
      ++counts[field];
    }
    if (!known || field->message_type() == nullptr) {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    const auto outer = input.ReadLengthAndPushLimit();
    if (!CountElements(input, *field->message_type(), counts)) return false;
    input.PopLimit(outer);
  }
  return input.ConsumedEntireMessage();
}

absl::Status CheckCount(const FieldDescriptor* field, int count,
                        const RequestLimits& limits) {
  const std::string name = field != nullptr ? field->name() : "unknown fields";
  const auto describe = [&](int limit) {
    return absl::StrFormat("there are %d %s, over the limit of %d", count, name,
                           limit);
  };
  const auto check_flag = [&](int limit, const char* flag) {
    if (count <= limit) return absl::OkStatus();
    return TooLarge(absl::StrFormat("%s (%s)", describe(limit), flag));
  };
  if (name == "prompts" || name == "prompt_ids") {
    return check_flag(limits.max_prompts, "--max-prompts");
  }
  if (name == "stop_strings") {
    return check_flag(limits.max_stop_strings, "--max-stop-strings");
  }
  if (name == "logit_bias") return RequestChecker::CheckBiasedTokens(count);
  const int limit = name == "images" ? kMaxImages : kMaxListLength;
  if (count <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(describe(limit));
}

// The code is the one that any gRPC server of this version gives.
absl::Status Malformed(const google::protobuf::Message& request) {
  return Error(absl::StatusCode::kUnimplemented,
               "the request is no valid %s; is each of its strings UTF-8?",
               request.GetTypeName());
}

}  // namespace

absl::Status ParseRequest(std::string_view bytes, const RequestLimits& limits,
                          google::protobuf::Message& request) {
  const int size = static_cast<int>(bytes.size());
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const uint8_t*>(bytes.data()), size);
  ElementCounts counts;
  if (!CountElements(input, *request.GetDescriptor(), counts)) {
    return Malformed(request);
  }
  for (const auto& [field, count] : counts) {
    RETURN_IF_ERROR(CheckCount(field, count, limits));
  }
  if (!request.ParseFromArray(bytes.data(), size)) return Malformed(request);
  return absl::OkStatus();
}

}  // namespace lockstep
