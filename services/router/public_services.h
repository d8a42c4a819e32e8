#ifndef LOCKSTEP_SERVICES_ROUTER_PUBLIC_SERVICES_H_
#define LOCKSTEP_SERVICES_ROUTER_PUBLIC_SERVICES_H_

#include <memory>

#include "core/registry.h"
#include "services/front/served_models.h"

namespace grpc {
class Service;
}  // namespace grpc

// The services of lockstep.v1, on gRPC's callback API. Their arguments must
// outlive them.
namespace lockstep {

// A stream counts as open until its client has taken its end, or has left.
std::shared_ptr<grpc::Service> MakeTextModelService(const ServedModels& models,
                                                    int max_open_streams);

std::shared_ptr<grpc::Service> MakeBackendService(
    const BackendRegistry& registry, const ServedModels& models);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_ROUTER_PUBLIC_SERVICES_H_
