#include "services/openai/routes.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "core/status_macros.h"
#include "services/openai/completion.h"
#include "services/openai/errors.h"
#include "services/openai/json.h"
#include "services/openai/scrape.h"
#include "services/openai/tokenize.h"
#include "services/text/refusal_series.h"

namespace lockstep::openai {
namespace {

constexpr std::string_view kModelPrefix = "/v1/models/";

absl::StatusOr<Json> Liveness(FrontState& /*state*/,
                              const http::Head& /*head*/) {
  Json answer;
  answer["status"] = "ok";
  return answer;
}

absl::StatusOr<Json> Readiness(FrontState& state, const http::Head& head) {
  RETURN_IF_ERROR(state.admission.CheckNotClosed());
  if (state.models.ready()) return Liveness(state, head);
  return absl::UnavailableError(
      "no model can answer: it is loading, or its workers are lost");
}

Json DescribeModel(const ServedModels::Entry& entry) {
  Json model;
  model["id"] = entry.name;
  model["object"] = "model";
  model["created"] = std::chrono::system_clock::to_time_t(entry.added);
  model["owned_by"] = "lockstep";
  model["max_model_len"] = entry.model->Info().context_length;
  return model;
}

absl::StatusOr<Json> ListModels(FrontState& state, const http::Head& /*head*/) {
  ASSIGN_OR_RETURN(const auto entries, state.models.List());
  Json list;
  list["object"] = "list";
  Json& data = list["data"] = Json::array();
  // Clients that are given no name take the first.
  for (const bool is_default : {true, false}) {
    for (const ServedModels::Entry& entry : entries) {
      if (entry.is_default == is_default) data.push_back(DescribeModel(entry));
    }
  }
  return list;
}

absl::StatusOr<Json> GetModel(FrontState& state, const http::Head& head) {
  const std::string name = head.path.substr(kModelPrefix.size());
  if (name.empty()) return ListModels(state, head);
  ASSIGN_OR_RETURN(const auto entries, state.models.List());
  const auto found =
      std::ranges::find(entries, name, &ServedModels::Entry::name);
  if (found != entries.end()) return DescribeModel(*found);
  return Error(absl::StatusCode::kNotFound,
               R"(model "%.200s" is not served here; see /v1/models)", name);
}

template <CompletionKind kKind>
void CompleteAs(FrontState& state, BulkBudget& budget, http::Exchange& exchange,
                const http::Body& body, const std::string& request_id) {
  Complete(kKind, state, budget, exchange, body, request_id);
}

// For a route whose answer the model bounds.
template <auto kRoute>
void Unbudgeted(FrontState& state, BulkBudget& /*budget*/,
                http::Exchange& exchange, const http::Body& body,
                const std::string& /*request_id*/) {
  kRoute(state, exchange, body);
}

// It has `get` or `post`.
struct Endpoint {
  std::string_view path;  // One that ends in a slash is a prefix.
  absl::StatusOr<Json> (*get)(FrontState&, const http::Head&) = nullptr;
  void (*post)(FrontState&, BulkBudget&, http::Exchange&, const http::Body&,
               const std::string& request_id) = nullptr;
  // It needs no key, and answers past the limit of connections, or a busy
  // server would be taken for a dead one.
  bool is_probe = false;
};

constexpr auto kEndpoints = std::to_array<Endpoint>({
    {.path = "/v1/chat/completions", .post = CompleteAs<CompletionKind::kChat>},
    {.path = "/v1/completions", .post = CompleteAs<CompletionKind::kText>},
    {.path = "/tokenize", .post = Unbudgeted<Tokenize>},
    {.path = "/detokenize", .post = Unbudgeted<Detokenize>},
    {.path = "/v1/models", .get = ListModels},
    {.path = kModelPrefix, .get = GetModel},
    {.path = "/healthz", .get = Liveness, .is_probe = true},
    {.path = "/readyz", .get = Readiness, .is_probe = true},
    {.path = "/health", .get = Readiness, .is_probe = true},  // vLLM's name.
});

const Endpoint* FindEndpoint(std::string_view path) {
  for (const Endpoint& endpoint : kEndpoints) {
    if (endpoint.path.ends_with('/') ? path.starts_with(endpoint.path)
                                     : path == endpoint.path) {
      return &endpoint;
    }
  }
  return nullptr;
}

absl::Status CheckCaller(const FrontState& state, const http::Head& head) {
  if (!head.surplus) return state.access.CheckUser(head.authorization);
  return Error(absl::StatusCode::kResourceExhausted,
               "the server is at its limit of %d connections "
               "(--max-connections); try again",
               state.limits.max_connections);
}

// A browser lets any page send a plain POST to any server, loopback included,
// and names the page in Origin. Extensions and apps have schemes of their own.
bool IsFromAnotherSite(const http::Head& head) {
  const std::optional<std::string_view> site =
      http::AfterWebScheme(head.origin);
  return site ? !absl::EqualsIgnoreCase(std::string(*site), head.host)
              : head.origin == "null";
}

http::Reply WrongOrigin(const http::Head& head) {
  return ReplyForError(
      403, "origin_not_allowed",
      absl::StrFormat("a page of another site (Origin: %.200s) may not call a "
                      "server that has no API key",
                      head.origin));
}

}  // namespace

Routes::Routes(FrontState& state)
    : state_(state),
      answer_budget_(state.limits.request.max_bulk_bytes),
      ready_("lockstep_ready", "1 while /readyz answers 200, and else 0.", {}) {
  ExportRefusals();
}

std::variant<http::Reply, http::Action> Routes::Route(const http::Head& head) {
  // As a probe, it needs no key and answers past the limit of connections.
  if (head.path == "/metrics") {
    ready_.Set(Readiness(state_, head).ok() ? 1 : 0);
    return RouteScrape(head);
  }
  const Endpoint* endpoint = FindEndpoint(head.path);
  if (endpoint == nullptr || !endpoint->is_probe) {
    const absl::Status allowed = CheckCaller(state_, head);
    if (!allowed.ok()) {
      CountRefusal(allowed);
      return ReplyForError(allowed);
    }
  }
  if (endpoint == nullptr) {
    return ReplyForError(
        404, "unknown_url",
        absl::StrFormat("there is no route %.200s; OpenAI's are /v1/models, "
                        "/v1/completions and /v1/chat/completions",
                        head.path));
  }
  if (endpoint->post != nullptr) {
    if (head.method != "POST") return WrongMethod(head, "POST");
    if (!state_.access.has_api_keys() && IsFromAnotherSite(head)) {
      CountRefusal(absl::PermissionDeniedError(""));
      return WrongOrigin(head);
    }
    return [this, endpoint, request_id = head.request_id](
               http::Exchange& exchange, const http::Body& body) {
      endpoint->post(state_, answer_budget_, exchange, body, request_id);
    };
  }
  if (head.method != "GET") return WrongMethod(head, "GET, HEAD");
  const absl::StatusOr<Json> answer = endpoint->get(state_, head);
  if (!answer.ok()) return ReplyForError(answer.status());
  return http::Reply{.body = Dump(*answer)};
}

void Routes::OnUnreadable(const absl::Status& error) { CountRefusal(error); }

http::Reply Routes::ErrorReply(const absl::Status& error) const {
  return ReplyForError(error);
}

}  // namespace lockstep::openai
