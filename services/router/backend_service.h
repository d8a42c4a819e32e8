#ifndef LOCKSTEP_SERVICES_ROUTER_BACKEND_SERVICE_H_
#define LOCKSTEP_SERVICES_ROUTER_BACKEND_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "services/front/served_models.h"
#include "services/router/model_host.h"
#include "services/router/reception.h"

namespace lockstep {

// lockstep.v1.Backend. `models` and `host` must outlive it.
std::unique_ptr<grpc::Service> MakeBackendService(Reception reception,
                                                  const ServedModels& models,
                                                  ModelHost& host);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_BACKEND_SERVICE_H_
