#include "services/openai/scrape.h"

#include <string>
#include <utility>

#include "core/status_macros.h"
#include "services/openai/errors.h"
#include "telemetry/exposition.h"

namespace lockstep::openai {

std::variant<http::Reply, http::Action> RouteScrape(const http::Head& head) {
  if (head.method != "GET") return WrongMethod(head, "GET, HEAD");
  // A caller with no key must not take the memory that is for bodies.
  if (head.has_body) return ReplyForError(Invalid("/metrics takes no body"));
  return [](http::Exchange& exchange, const http::Body& /*body*/) {
    // Enough to leave the event loop, since a scrape may wait for workers.
    constexpr size_t kScrapeBytes = 64 << 10;
    exchange.Compute(
        kScrapeBytes, [] { return telemetry::RenderMetrics(); },
        [&exchange](std::string text) {
          exchange.Send({.body = std::move(text),
                         .content_type = telemetry::kMetricsContentType});
        });
  };
}

}  // namespace lockstep::openai
