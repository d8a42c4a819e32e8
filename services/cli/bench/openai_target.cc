#include <curl/curl.h>

#include <utility>

#include "core/json.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "nlohmann/json.hpp"
#include "services/cli/bench/event_reader.h"
#include "services/cli/bench/target.h"

namespace lockstep::bench {
namespace {

constexpr int64_t kHttpOk = 200;
constexpr size_t kMaxKeptBytes = size_t{4} << 20;

// It keeps its connection from one request to the next.
class OpenAiClient final : public Client {
 public:
  OpenAiClient(OpenAiAddress address, const Asking& asking)
      : address_(std::move(address)), asking_(asking) {
    CHECK(curl_ != nullptr);
    AddHeader("Content-Type: application/json");
    AddHeader("Expect:");  // It would add a round trip to a long prompt.
    if (!address_.api_key.empty()) {
      AddHeader("Authorization: Bearer " + address_.api_key);
    }
    CURL* const curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    // A proxy's time would count as the server's.
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, asking.timeout.count());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &OpenAiClient::Receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    if (!address_.ca_file.empty()) {
      curl_easy_setopt(curl, CURLOPT_CAINFO, address_.ca_file.c_str());
    }
  }

  absl::StatusOr<std::string> FirstModel() {
    RETURN_IF_ERROR(Perform("/models"));
    const nlohmann::json::json_pointer id("/data/0/id");
    const absl::StatusOr<nlohmann::json> list = ParseJson(body_);
    if (!list.ok() || !list->contains(id) || !list->at(id).is_string()) {
      return Invalid("%s/models lists no model; give --model-name",
                     address_.url);
    }
    return list->at(id).get<std::string>();
  }

  Answer Ask(const Prompt& prompt, uint32_t seed) override {
    const std::string request = RequestBody(prompt, seed);
    curl_easy_setopt(curl_.get(), CURLOPT_COPYPOSTFIELDS, request.c_str());
    EventReader& events = events_.emplace();
    const absl::Status sent =
        Perform(asking_.chat ? "/chat/completions" : "/completions");
    Answer answer = std::move(events).Finish();
    if (!sent.ok()) answer.status = sent;
    return answer;
  }

 private:
  void AddHeader(const std::string& header) {
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
  }

  std::string RequestBody(const Prompt& prompt, uint32_t seed) const {
    nlohmann::json body = {{"model", address_.model},
                           {"max_tokens", asking_.max_tokens},
                           {"temperature", asking_.temperature},
                           {"seed", seed},
                           {"stream", true},
                           {"stream_options", {{"include_usage", true}}}};
    if (asking_.ignore_eos) body["ignore_eos"] = true;
    const nlohmann::json content = std::visit(
        [](const auto& held) { return nlohmann::json(held); }, prompt);
    if (asking_.chat) {
      body["messages"].push_back({{"role", "user"}, {"content", content}});
    } else {
      body["prompt"] = content;
    }
    return body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  int64_t ResponseCode() const {
    long code = 0;  // NOLINT(google-runtime-int): curl's type.
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static size_t Receive(const char* data, size_t /*one*/, size_t size,
                        void* context) {
    auto& self = *static_cast<OpenAiClient*>(context);
    if (self.events_ && self.ResponseCode() == kHttpOk) {
      return self.events_->Read({data, size}) ? size : 0;
    }
    self.body_.append(data, size);
    return self.body_.size() <= kMaxKeptBytes ? size : 0;
  }

  absl::Status Perform(const std::string& route) {
    const std::string url = address_.url + route;
    body_.clear();
    curl_easy_setopt(curl_.get(), CURLOPT_URL, url.c_str());
    const CURLcode result = curl_easy_perform(curl_.get());
    if (result == CURLE_OPERATION_TIMEDOUT) {
      return absl::DeadlineExceededError("--request-timeout passed");
    }
    // Receive() causes the second, and the body then tells why.
    if (result != CURLE_OK && result != CURLE_WRITE_ERROR) {
      return Error(absl::StatusCode::kUnavailable, "%s: %s", url,
                   curl_easy_strerror(result));
    }
    if (ResponseCode() == kHttpOk) return absl::OkStatus();
    return Error(absl::StatusCode::kUnknown, "%s answered %d: %s", url,
                 ResponseCode(), ErrorMessageIn(body_));
  }

  const OpenAiAddress address_;
  const Asking asking_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{
      nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(),
                                               curl_easy_cleanup};
  std::optional<EventReader> events_;
  std::string body_;  // Of a response that is not a stream.
};

class OpenAiTargetImpl final : public Target {
 public:
  OpenAiTargetImpl(OpenAiAddress address, const Asking& asking)
      : address_(std::move(address)), asking_(asking) {}

  const std::string& model() const override { return address_.model; }
  std::unique_ptr<Client> NewClient() override {
    return std::make_unique<OpenAiClient>(address_, asking_);
  }

 private:
  const OpenAiAddress address_;
  const Asking asking_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Target>> OpenAiTarget(OpenAiAddress address,
                                                     const Asking& asking) {
  std::string& url = address.url;
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return Invalid("--url is \"%s\"; it must start with http:// or https://",
                   url);
  }
  while (url.ends_with('/')) url.pop_back();
  if (!url.ends_with("/v1")) url += "/v1";
  if (address.model.empty()) {
    ASSIGN_OR_RETURN(address.model, OpenAiClient(address, asking).FirstModel());
  }
  return std::make_unique<OpenAiTargetImpl>(std::move(address), asking);
}

}  // namespace lockstep::bench
