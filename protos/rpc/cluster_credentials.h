#ifndef LOCKSTEP_PROTOS_RPC_CLUSTER_CREDENTIALS_H_
#define LOCKSTEP_PROTOS_RPC_CLUSTER_CREDENTIALS_H_

#include <string>
#include <vector>

namespace lockstep::rpc {

// What the routers and ranks of one cluster know each other by. Left empty, a
// worker's port is open to all who can reach it.
struct ClusterCredentials {
  // A caller sends the first, and a worker accepts any.
  std::vector<std::string> tokens;

  // In PEM. With these, both ends show a certificate that `authority` signed.
  std::string authority;
  std::string certificate_chain;
  std::string private_key;
  // The name in workers' certificates. Empty means the host that is called.
  std::string server_name;
};

}  // namespace lockstep::rpc

#endif  // LOCKSTEP_PROTOS_RPC_CLUSTER_CREDENTIALS_H_
