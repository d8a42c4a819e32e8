#ifndef LOCKSTEP_SERVICES_BACKENDS_REMOTE_HANDLE_H_
#define LOCKSTEP_SERVICES_BACKENDS_REMOTE_HANDLE_H_

#include <memory>
#include <string>

#include "core/text_model.h"
#include "grpcpp/channel.h"

namespace lockstep {

// The TextModel that calls lockstep.v1.TextModel for the model `info.name`.
std::unique_ptr<TextModel> MakeRemoteHandle(
    const std::shared_ptr<grpc::Channel>& channel, const std::string& api_key,
    ModelInfo info, bool close_unloads);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_BACKENDS_REMOTE_HANDLE_H_
