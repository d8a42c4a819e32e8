#include "services/cli/cluster_flags.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "absl/flags/flag.h"
#include "core/status_macros.h"
#include "protos/rpc/tls.h"
#include "services/cli/access_flags.h"

ABSL_FLAG(std::string, cluster_token_file, "",
          "Cluster tokens, one a line: rank 0 takes any, and its callers send "
          "the first (default: LOCKSTEP_CLUSTER_TOKEN, or none)");
ABSL_FLAG(std::string, cluster_tls_ca, "",
          "The authority, in PEM, that signs the certificates of routers and "
          "ranks, which turns mutual TLS on between them");
ABSL_FLAG(std::string, cluster_tls_cert, "",
          "This process's certificate chain in PEM");
ABSL_FLAG(std::string, cluster_tls_key, "", "Its private key in PEM");
ABSL_FLAG(std::string, cluster_tls_name, "",
          "The name in rank 0's certificate (default: the host that is "
          "called)");

namespace lockstep {
namespace {

constexpr auto kClusterFlags = std::to_array<FlagUse>({
    {"cluster-token-file", "FILE"},
    {"cluster-tls-ca", "FILE"},
    {"cluster-tls-cert", "FILE"},
    {"cluster-tls-key", "FILE"},
    {"cluster-tls-name", "NAME"},
});

absl::Status ReadClusterTls(rpc::ClusterCredentials& cluster) {
  constexpr auto kFiles = std::to_array<std::string_view>(
      {"cluster-tls-ca", "cluster-tls-cert", "cluster-tls-key"});
  if (std::ranges::none_of(kFiles, IsGiven) && !IsGiven("cluster-tls-name")) {
    return absl::OkStatus();
  }
  if (!std::ranges::all_of(kFiles, IsGiven)) {
    return Invalid(
        "mutual TLS needs all of --cluster-tls-ca, --cluster-tls-cert and "
        "--cluster-tls-key");
  }
  ASSIGN_OR_RETURN(cluster.authority, ReadFileOfFlag("cluster-tls-ca"));
  ASSIGN_OR_RETURN(cluster.certificate_chain,
                   ReadFileOfFlag("cluster-tls-cert"));
  ASSIGN_OR_RETURN(cluster.private_key, ReadFileOfFlag("cluster-tls-key"));
  cluster.server_name = absl::GetFlag(FLAGS_cluster_tls_name);
  RETURN_IF_ERROR(WithContext(rpc::CheckCertificates(cluster.authority),
                              "--cluster-tls-ca"));
  RETURN_IF_ERROR(WithContext(
      rpc::CheckTlsIdentity(cluster.certificate_chain, cluster.private_key),
      "--cluster-tls-cert and --cluster-tls-key"));
  // A peer that rejects a certificate only hangs up, and gives no reason.
  return WithContext(
      rpc::CheckSignedBy(cluster.certificate_chain, cluster.authority),
      "--cluster-tls-cert and --cluster-tls-ca");
}

}  // namespace

std::span<const FlagUse> ClusterFlags() { return kClusterFlags; }

absl::StatusOr<rpc::ClusterCredentials> TakeClusterCredentials() {
  rpc::ClusterCredentials cluster;
  ASSIGN_OR_RETURN(cluster.tokens,
                   ReadKeys({"cluster-token-file", kClusterTokenVariable}));
  unsetenv(kClusterTokenVariable);
  RETURN_IF_ERROR(ReadClusterTls(cluster));
  return cluster;
}

}  // namespace lockstep
