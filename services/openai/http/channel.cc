#include "services/openai/http/channel.h"

#include <openssl/ssl.h>

#include <utility>

#include "core/status_macros.h"

namespace lockstep::http {

absl::StatusOr<std::unique_ptr<TlsContext>> MakeTlsContext(
    const TlsIdentity& identity) {
  if (!identity.enabled()) return nullptr;
  auto context = std::make_unique<TlsContext>(TlsContext::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  // OpenSSL would ask the terminal for the password of an encrypted key.
  SSL_CTX_set_default_passwd_cb(context->native_handle(),
                                [](char*, int, int, void*) { return 0; });
  try {
    context->use_certificate_chain(
        boost::asio::buffer(identity.certificate_chain));
    context->use_private_key(boost::asio::buffer(identity.private_key),
                             TlsContext::pem);
  } catch (const boost::system::system_error& error) {
    return Invalid("cannot use the TLS certificate and key: %s",
                   error.code().message());
  }
  return context;
}

Channel::Channel(Socket socket, TlsContext* tls) : socket_(std::move(socket)) {
  if (tls == nullptr) return;
  tls_ = std::make_unique<boost::asio::ssl::stream<Socket&>>(socket_, *tls);
  SSL_set_accept_state(tls_->native_handle());
}

void Channel::ReadSome(std::span<char> buffer, Done done) {
  const boost::asio::mutable_buffer into(buffer.data(), buffer.size());
  if (tls_ != nullptr) {
    tls_->async_read_some(into, std::move(done));
  } else {
    socket_.async_read_some(into, std::move(done));
  }
}

void Channel::WriteSome(std::string_view bytes, Done done) {
  const boost::asio::const_buffer from(bytes.data(), bytes.size());
  if (tls_ != nullptr) {
    tls_->async_write_some(from, std::move(done));
  } else {
    socket_.async_write_some(from, std::move(done));
  }
}

void Channel::StopWriting() { shutdown(socket_.native_handle(), SHUT_WR); }

void Channel::Close() {
  boost::system::error_code ignored;
  // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats `ignored`.
  socket_.close(ignored);
}

}  // namespace lockstep::http
