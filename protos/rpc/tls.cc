#include "protos/rpc/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <utility>
#include <vector>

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

}  // namespace lockstep::rpc
