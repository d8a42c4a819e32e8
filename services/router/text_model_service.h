#ifndef LOCKSTEP_SERVICES_ROUTER_TEXT_MODEL_SERVICE_H_
#define LOCKSTEP_SERVICES_ROUTER_TEXT_MODEL_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "services/front/front_state.h"
#include "services/router/model_host.h"

namespace lockstep {

// lockstep.v1.TextModel. `state` and `host` must outlive it.
std::unique_ptr<grpc::Service> MakeTextModelService(FrontState& state,
                                                    ModelHost& host,
                                                    bool listens_locally);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_TEXT_MODEL_SERVICE_H_
