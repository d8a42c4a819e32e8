#ifndef LOCKSTEP_SERVICES_OPENAI_SCRAPE_H_
#define LOCKSTEP_SERVICES_OPENAI_SCRAPE_H_

#include <variant>

#include "services/openai/http/exchange.h"

namespace lockstep::openai {

// The route /metrics, of a router or a worker.
std::variant<http::Reply, http::Action> RouteScrape(const http::Head& head);

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_SCRAPE_H_
