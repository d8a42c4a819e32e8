#include "models/tokenizer/json_tape.h"

#include "core/json.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"

namespace lockstep::tokenization {
namespace {

using nlohmann::json;

class Recorder final : public json::json_sax_t {
 public:
  // `strings` must have room for all the text, so that it never moves.
  Recorder(std::vector<JsonNode>& nodes, std::string& strings)
      : nodes_(nodes), strings_(strings) {}

  bool null() override { return Add({.kind = JsonNode::kNull}); }
  bool boolean(bool value) override {
    return Add({.kind = JsonNode::kBool, .number = value ? 1.0 : 0.0});
  }
  bool number_integer(int64_t value) override {
    return AddNumber(static_cast<double>(value));
  }
  bool number_unsigned(uint64_t value) override {
    return AddNumber(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return AddNumber(value);
  }
  bool string(std::string& value) override {
    const size_t begin = strings_.size();
    CHECK(begin + value.size() <= strings_.capacity());
    strings_ += value;
    return Add({.kind = JsonNode::kString,
                .text = std::string_view(strings_).substr(begin)});
  }
  bool key(std::string& value) override { return string(value); }
  bool start_object(size_t /*size*/) override {
    return Open(JsonNode::kObject);
  }
  bool end_object() override { return Close(); }
  bool start_array(size_t /*size*/) override { return Open(JsonNode::kList); }
  bool end_array() override { return Close(); }
  bool binary(json::binary_t& /*value*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return false;
  }

 private:
  bool Add(const JsonNode& node) {
    nodes_.push_back(node);
    return true;
  }

  bool AddNumber(double value) {
    return Add({.kind = JsonNode::kNumber, .number = value});
  }

  bool Open(JsonNode::Kind kind) {
    open_.push_back(nodes_.size());
    return open_.size() <= kMaxJsonDepth && Add({.kind = kind});
  }

  bool Close() {
    nodes_[open_.back()].extent = nodes_.size() - open_.back();
    open_.pop_back();
    return true;
  }

  std::vector<JsonNode>& nodes_;
  std::string& strings_;
  std::vector<size_t> open_;
};

}  // namespace

absl::Status JsonTape::Parse(std::string_view text) {
  constexpr size_t kMaxBytes = size_t{256} << 20;
  if (text.size() > kMaxBytes) {
    return Invalid("longer than the limit of %d bytes", kMaxBytes);
  }
  strings_.reserve(text.size());  // Unescaping never makes a string longer.
  nodes_.reserve(text.size() / 8);
  Recorder recorder(nodes_, strings_);
  if (json::sax_parse(text, &recorder)) return absl::OkStatus();
  RETURN_IF_ERROR(ParseJson(text).status());
  return Invalid("not valid JSON: it holds NaN or Infinity");
}

}  // namespace lockstep::tokenization
