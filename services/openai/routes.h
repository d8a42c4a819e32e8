#ifndef LOCKSTEP_SERVICES_OPENAI_ROUTES_H_
#define LOCKSTEP_SERVICES_OPENAI_ROUTES_H_

#include <variant>

#include "services/front/front_state.h"
#include "services/openai/http/exchange.h"
#include "services/text/bulk_budget.h"
#include "telemetry/series.h"

namespace lockstep::openai {

// Checks a request's caller, and finds what answers it.
class Routes final : public http::Routes {
 public:
  explicit Routes(FrontState& state);

  std::variant<http::Reply, http::Action> Route(
      const http::Head& head) override;
  http::Reply ErrorReply(const absl::Status& error) const override;
  void OnUnreadable(const absl::Status& error) override;

 private:
  FrontState& state_;
  BulkBudget answer_budget_;
  const telemetry::Gauge ready_;
};

}  // namespace lockstep::openai

#endif  // LOCKSTEP_SERVICES_OPENAI_ROUTES_H_
