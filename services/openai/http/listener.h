#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_LISTENER_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_LISTENER_H_

#include <chrono>
#include <deque>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "boost/asio/io_context.hpp"
#include "boost/asio/steady_timer.hpp"
#include "services/openai/http/channel.h"

namespace lockstep::http {

// The TCP sockets that listen on one address. Asio neither opens nor accepts,
// since its sockets would be inherited by the workers that `serve` starts, and
// then stay open.
class Listener {
 public:
  explicit Listener(boost::asio::io_context& loop) : loop_(loop) {}

  // See Server::Listen() for the address. A connection fails once its peer has
  // acknowledged nothing for about `dead_peer_timeout`, even if it is quiet.
  absl::Status Open(const std::string& address,
                    std::chrono::milliseconds dead_peer_timeout);
  // Has the event loop call `on_accept` with each connection, until Close().
  void Accept(std::function<void(Socket)> on_accept);
  void Close();

  const std::string& address() const { return address_; }

 private:
  struct Inlet {
    explicit Inlet(boost::asio::io_context& loop) : socket(loop), pause(loop) {}

    Socket socket;
    boost::asio::steady_timer pause;
  };

  void AcceptNext(Inlet& inlet);

  boost::asio::io_context& loop_;
  std::deque<Inlet> inlets_;
  std::function<void(Socket)> on_accept_;
  bool failing_ = false;
  std::string address_;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_LISTENER_H_
