#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_CHANNEL_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_CHANNEL_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "boost/asio/ip/tcp.hpp"
#include "boost/asio/ssl/context.hpp"
#include "boost/asio/ssl/stream.hpp"
#include "services/front/front_options.h"

namespace lockstep::http {

using TlsContext = boost::asio::ssl::context;
using Socket = boost::asio::ip::tcp::socket;

// Null if `identity` is not enabled.
absl::StatusOr<std::unique_ptr<TlsContext>> MakeTlsContext(
    const TlsIdentity& identity);

// A socket's bytes, with or without TLS. Its one type of callback has Asio's
// templates compiled once. One read and one write may be open at a time.
class Channel {
 public:
  using Done = std::function<void(boost::system::error_code, size_t bytes)>;

  // `tls` may be null.
  Channel(Socket socket, TlsContext* tls);

  // The first read includes the TLS handshake.
  void ReadSome(std::span<char> buffer, Done done);
  void WriteSome(std::string_view bytes, Done done);
  void StopWriting();
  // The open read and write fail.
  void Close();

 private:
  Socket socket_;
  std::unique_ptr<boost::asio::ssl::stream<Socket&>> tls_;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_CHANNEL_H_
