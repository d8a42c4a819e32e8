#include "protos/rpc/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "core/status_macros.h"

namespace lockstep::rpc {
namespace {

template <typename T, auto Free>
struct OpenSslDeleter {
  void operator()(T* object) const { Free(object); }
};
template <typename T, auto Free>
using Owned = std::unique_ptr<T, OpenSslDeleter<T, Free>>;
using Certificate = Owned<X509, X509_free>;

Owned<BIO, BIO_free> ReaderOf(std::string_view text) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(text.empty() ? "" : text.data(),
                                              static_cast<int>(text.size())));
}

// Without it, OpenSSL asks on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/,
                 void* /*user*/) {
  return -1;
}

const char* TakeReason() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

absl::StatusOr<std::vector<Certificate>> ReadCertificates(
    std::string_view pem) {
  const auto reader = ReaderOf(pem);
  std::vector<Certificate> chain;
  while (X509* next =
             PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    chain.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Invalid("TLS certificate %d is damaged: %s", chain.size() + 1,
                   TakeReason());
  }
  ERR_clear_error();
  if (!chain.empty()) return chain;
  return Invalid(
      "the TLS certificate is not in PEM: it has no line "
      "-----BEGIN CERTIFICATE-----");
}

// The certificates stay with their owners.
void FreeStack(STACK_OF(X509) * stack) { sk_X509_free(stack); }

// gRPC tells why a connection failed in prose alone.
struct TlsSymptom {
  const char* words;
  const char* advice;
  bool certain = true;
};

constexpr auto kTlsSymptoms = std::to_array<TlsSymptom>({
    {"is not in peer certificate",
     "its certificate is for another name; see --cluster-tls-name"},
    {"certificate verify failed",
     "its certificate has expired, is not for servers, or was not signed by "
     "--cluster-tls-ca"},
    {"wrong version number",
     "it does not speak TLS; give the --cluster-tls flags to both ends"},
    {.words = "failed to connect to all addresses; last error: UNAVAILABLE",
     .advice = "it hung up at once, as it does if it wants mutual TLS and "
               "gets no certificate that it trusts; see --cluster-tls-cert",
     .certain = false},
});

}  // namespace

absl::Status CheckCertificates(std::string_view pem) {
  return ReadCertificates(pem).status();
}

absl::Status CheckTlsIdentity(std::string_view certificate_chain,
                              std::string_view private_key) {
  ASSIGN_OR_RETURN(const auto chain, ReadCertificates(certificate_chain));
  const Owned<EVP_PKEY, EVP_PKEY_free> key(PEM_read_bio_PrivateKey(
      ReaderOf(private_key).get(), nullptr, NoPassphrase, nullptr));
  if (key == nullptr) {
    return Invalid(
        "the TLS key is not a private key in PEM with no passphrase: %s",
        TakeReason());
  }
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    ERR_clear_error();
    return Invalid(
        "the TLS key does not match the certificate, which must come first in "
        "its chain");
  }
  // This applies the system's policy, such as the least size of a key.
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_server_method()));
  if (SSL_CTX_use_certificate(context.get(), chain.front().get()) == 1) {
    return absl::OkStatus();
  }
  return Invalid("the TLS certificate cannot be used: %s", TakeReason());
}

absl::Status CheckSignedBy(std::string_view certificate_chain,
                           std::string_view authority) {
  ASSIGN_OR_RETURN(const auto chain, ReadCertificates(certificate_chain));
  ASSIGN_OR_RETURN(const auto roots, ReadCertificates(authority));
  const Owned<X509_STORE, X509_STORE_free> trusted(X509_STORE_new());
  for (const Certificate& root : roots) {
    X509_STORE_add_cert(trusted.get(), root.get());
  }
  const Owned<STACK_OF(X509), FreeStack> links(sk_X509_new_null());
  for (const Certificate& link : chain) sk_X509_push(links.get(), link.get());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  if (X509_STORE_CTX_init(check.get(), trusted.get(), chain.front().get(),
                          links.get()) == 1 &&
      X509_verify_cert(check.get()) == 1) {
    return absl::OkStatus();
  }
  ERR_clear_error();
  return Invalid(
      "the authority does not vouch for the certificate: %s",
      X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
}

absl::Status ExplainClusterTls(const absl::Status& failure) {
  if (!absl::IsUnavailable(failure)) return failure;
  for (const TlsSymptom& symptom : kTlsSymptoms) {
    if (!absl::StrContains(failure.message(), symptom.words)) continue;
    return Error(
        symptom.certain ? absl::StatusCode::kUnauthenticated : failure.code(),
        "%s (%s)", symptom.advice, failure.message());
  }
  return failure;
}

}  // namespace lockstep::rpc
