#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_LISTENER_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_LISTENER_H_

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "boost/asio/io_context.hpp"
#include "boost/asio/steady_timer.hpp"
#include "services/openai/http/channel.h"

namespace lockstep::http {

// A listening TCP socket. It opens its sockets itself, since Asio's would be
// inherited by the workers that `serve` starts, and then stay open.
class Listener {
 public:
  explicit Listener(boost::asio::io_context& loop)
      : socket_(loop), pause_(loop) {}

  // See Server::Listen() for the address and the errors.
  absl::Status Open(const std::string& address);
  // Has the event loop call `on_accept` with each connection, until Close().
  void Accept(std::function<void(Socket)> on_accept);
  void Close();

  int port() const { return port_; }
  const std::string& address() const { return address_; }

 private:
  void AcceptNext();

  Socket socket_;
  boost::asio::steady_timer pause_;
  std::function<void(Socket)> on_accept_;
  bool failing_ = false;
  int port_ = 0;
  std::string address_;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_LISTENER_H_
