#include "services/cli/bench/event_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/json.h"
#include "nlohmann/json.hpp"

namespace lockstep::bench {
namespace {

constexpr size_t kMaxEventBytes = size_t{16} << 20;
constexpr size_t kMaxMessageBytes = 300;

// Null if `object` lacks it, or is no object.
const nlohmann::json& Member(const nlohmann::json& object, const char* key) {
  static const nlohmann::json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

bool IsFilled(const nlohmann::json& value) {
  return !value.empty() &&
         (!value.is_string() || !value.get_ref<const std::string&>().empty());
}

// Servers also send events that only open or close the answer.
bool CarriesTokens(const nlohmann::json& choice) {
  const auto fills_delta = [&choice](const char* key) {
    return IsFilled(Member(Member(choice, "delta"), key));
  };
  return IsFilled(Member(choice, "text")) ||
         std::ranges::any_of(std::array{"content", "reasoning",
                                        "reasoning_content", "tool_calls"},
                             fills_delta);
}

void ReadCount(const nlohmann::json& value, std::optional<int>& count) {
  if (value.is_number_unsigned()) count = value.get<int>();
}

}  // namespace

bool EventReader::Read(std::string_view bytes) {
  for (size_t end = bytes.find('\n'); end != std::string_view::npos;
       end = bytes.find('\n')) {
    line_ += bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
    ReadLine(std::exchange(line_, {}));
  }
  line_ += bytes;
  if (line_.size() + data_.size() > kMaxEventBytes) {
    answer_.status.Update(absl::DataLossError("an event is over 16 MiB"));
  }
  return answer_.status.ok();
}

Answer EventReader::Finish() && {
  Read("\n\n");
  if (!ended_) {
    answer_.status.Update(
        absl::DataLossError("the stream stopped before the answer's end"));
  }
  return std::move(answer_);
}

void EventReader::ReadLine(std::string_view line) {
  constexpr std::string_view kField = "data:";
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (line.empty() && !data_.empty()) ReadEvent(std::exchange(data_, {}));
  if (!line.starts_with(kField)) return;
  line.remove_prefix(kField.size());
  if (line.starts_with(' ')) line.remove_prefix(1);
  if (!data_.empty()) data_ += '\n';
  data_ += line;
}

void EventReader::ReadEvent(std::string_view data) {
  if (data == "[DONE]") {
    ended_ = true;
    return;
  }
  const absl::StatusOr<nlohmann::json> event = ParseJson(data);
  if (!event.ok() || !Member(*event, "error").is_null()) {
    answer_.status.Update(absl::UnknownError(ErrorMessageIn(data)));
    return;
  }
  for (const nlohmann::json& choice : Member(*event, "choices")) {
    const bool finishes = !Member(choice, "finish_reason").is_null();
    ended_ = ended_ || finishes;
    // The tokens of a whole answer may spell nothing.
    if (CarriesTokens(choice) || (finishes && answer_.arrivals.empty())) {
      answer_.arrivals.push_back(Clock::now());
    }
  }
  const nlohmann::json& usage = Member(*event, "usage");
  ReadCount(Member(usage, "prompt_tokens"), answer_.prompt_tokens);
  ReadCount(Member(usage, "completion_tokens"), answer_.output_tokens);
}

std::string ErrorMessageIn(std::string_view body) {
  if (const absl::StatusOr<nlohmann::json> json = ParseJson(body); json.ok()) {
    const nlohmann::json& message = Member(Member(*json, "error"), "message");
    if (message.is_string()) {
      return message.get<std::string>().substr(0, kMaxMessageBytes);
    }
  }
  return std::string(body.substr(0, kMaxMessageBytes));
}

}  // namespace lockstep::bench
