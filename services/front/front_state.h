#ifndef LOCKSTEP_SERVICES_FRONT_FRONT_STATE_H_
#define LOCKSTEP_SERVICES_FRONT_FRONT_STATE_H_

#include <utility>

#include "services/front/access.h"
#include "services/front/admission.h"
#include "services/front/front_options.h"
#include "services/front/served_models.h"

namespace lockstep {

// What the gRPC and HTTP fronts of one router share. It must outlive both.
struct FrontState {
  explicit FrontState(const ServerLimits& limits = {}, Access access = {},
                      TlsIdentity tls = {},
                      SeriesNames series_names = SeriesNames::kOwn)
      : limits(limits),
        access(std::move(access)),
        tls(std::move(tls)),
        series_names(series_names),
        admission(limits.max_open_requests) {}

  const ServerLimits limits;
  const Access access;
  const TlsIdentity tls;
  const SeriesNames series_names;
  Admission admission;
  ServedModels models;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_FRONT_FRONT_STATE_H_
