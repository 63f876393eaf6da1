// Asio and Beast are slow to compile, so all that needs them is in this file, and it takes only Beast's parser.
#include "server/http/listener.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <list>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/log.h"

namespace khipu::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using Failure = boost::system::error_code;
using Work = std::function<void()>;

constexpr int kWorkers = 2;
// Closing a socket with unread bytes would destroy the answer on its way, so they are read for a while first.
constexpr std::chrono::seconds kLinger{2};

class Connection;

}  // namespace

struct Listener::State {
  State(ListenerOptions given, Handler& routes) : options(std::move(given)), handler(routes) {}

  void accept();
  void grant_bodies();

  const ListenerOptions options;
  Handler& handler;
  std::atomic<size_t> max_body = 0;
  asio::io_context network{1}, workers{kWorkers};
  tcp::acceptor acceptor{network};
  tcp::endpoint endpoint;
  asio::steady_timer retry{network};
  std::vector<std::thread> threads;

  // Only the network's thread uses these.
  std::set<std::shared_ptr<Connection>> connections;
  std::list<std::shared_ptr<Connection>> awaiting_body;
  size_t granted_bytes = 0;
};

namespace {

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Listener::State& listener, tcp::socket socket)
      : listener_(listener), socket_(std::move(socket)), timer_(listener.network) {}

  void await_request() {
    phase_ = Phase::kHead;
    parser_.emplace();
    parser_->header_limit(Listener::kMaxHeadBytes);
    parser_->body_limit(UINT64_MAX);
    request_ = {};
    admission_ = {};
    head_sent_ = keep_alive_ = false;
    set_timer(listener_.options.timeout);
    advance();
  }

  void refuse(int status, const std::string& message) {
    keep_alive_ = false;
    begin_answer(ready_answer(listener_.handler.refusal(status, message)));
  }

  // A body in chunks may be as long as any.
  size_t body_bytes() const { return parser_->content_length().value_or(listener_.max_body.load()); }

  void read_body() {
    listener_.granted_bytes += granted_ = body_bytes();
    phase_ = Phase::kBody;
    parser_->body_limit(listener_.max_body.load());
    set_timer(listener_.options.timeout);
    if (!request_.header("expect").empty() && input_.empty()) write("HTTP/1.1 100 Continue\r\n\r\n");
    advance();
  }

  void close() {
    if (std::exchange(phase_, Phase::kClosed) == Phase::kClosed) return;
    const auto self = shared_from_this();
    Failure ignored;
    socket_.close(ignored);
    timer_.cancel();
    answer_.reset();
    listener_.connections.erase(self);
    listener_.awaiting_body.remove(self);
    keep_granted(0);
  }

 private:
  enum class Phase { kHead, kAwaitingBody, kBody, kWorking, kAnswering, kLingering, kClosed };

  void keep_granted(size_t bytes) {
    listener_.granted_bytes -= std::exchange(granted_, bytes) - bytes;
    if (!listener_.awaiting_body.empty())
      asio::post(listener_.network, Work([&all = listener_] { all.grant_bodies(); }));
  }

  void set_timer(std::chrono::seconds delay) {
    timer_.expires_after(delay);
    timer_.async_wait([self = shared_from_this()](Failure cancelled) {
      if (!cancelled && self->timer_.expiry() <= std::chrono::steady_clock::now()) self->on_timer();
    });
  }

  void on_timer() {
    if (phase_ == Phase::kAwaitingBody || phase_ == Phase::kWorking) return;
    if (phase_ == Phase::kAnswering && sending_.empty()) return poll(/*quiet=*/true);
    const bool unfinished = phase_ == Phase::kBody || (phase_ == Phase::kHead && !input_.empty());
    if (!unfinished || !sending_.empty()) return close();
    refuse(408, fmt::format("the request took over {} s to arrive", listener_.options.timeout.count()));
  }

  // A read is always under way, which is how a client that hangs up is noticed.
  void advance() {
    if (phase_ == Phase::kHead || phase_ == Phase::kBody) parse();
    if (phase_ == Phase::kLingering) input_.clear();
    if (reading_ || phase_ == Phase::kClosed || input_.size() > 2 * Listener::kMaxHeadBytes) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(chunk_), [self = shared_from_this()](Failure failure, size_t bytes) {
      self->reading_ = false;
      if (failure) return self->close();
      self->input_.append(self->chunk_.data(), bytes);
      self->advance();
    });
  }

  void parse() {
    Failure failure;
    while (!input_.empty() && !failure && !(phase_ == Phase::kHead ? parser_->is_header_done() : parser_->is_done())) {
      input_.erase(0, parser_->put(asio::buffer(input_), failure));
    }
    if (failure == http::error::body_limit) return refuse_body();
    if (failure == http::error::header_limit || (failure && input_.size() > Listener::kMaxHeadBytes)) {
      return refuse(431,
                    fmt::format("the request's head is over the limit of {}", format_bytes(Listener::kMaxHeadBytes)));
    }
    if (failure && failure != http::error::need_more)
      return refuse(400, "the request is not HTTP: " + failure.message());
    if (phase_ == Phase::kHead && parser_->is_header_done()) return admit();
    if (phase_ == Phase::kBody && parser_->is_done()) start_work();
  }

  void refuse_body() {
    refuse(413, fmt::format("the request's body is over the limit of {}", format_bytes(listener_.max_body)));
  }

  void admit() {
    const auto& head = parser_->get();
    request_.method = std::string(head.method_string());
    set_target(request_, std::string(head.target()));
    for (const auto& field : head) {
      std::string name(field.name_string());
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      request_.headers[name] = std::string(field.value());
    }
    // HTTP/1.0 has no chunks: there a stream ends when the connection does.
    chunks_ = head.version() >= 11;
    keep_alive_ = chunks_ && parser_->keep_alive();
    admission_ = listener_.handler.admit(request_);
    if (admission_.output) {
      keep_alive_ &= parser_->is_done();
      return begin_answer(ready_answer(std::move(*admission_.output)));
    }
    if (parser_->is_done()) return start_work();
    if (body_bytes() > listener_.max_body) return refuse_body();
    phase_ = Phase::kAwaitingBody;
    listener_.awaiting_body.push_back(shared_from_this());
    listener_.grant_bodies();
  }

  void start_work() {
    phase_ = Phase::kWorking;
    request_.body = std::move(parser_->get().body());
    keep_granted(request_.body.size());
    const auto pending = std::make_shared<std::atomic<bool>>(false);
    const Wake wake = [&network = listener_.network, weak = weak_from_this(), pending] {
      if (pending->exchange(true)) return;
      asio::post(network, Work([weak, pending] {
                   *pending = false;
                   if (const auto self = weak.lock()) self->poll(/*quiet=*/false);
                 }));
    };
    asio::post(listener_.workers, Work([self = shared_from_this(), wake]() mutable {
                 std::shared_ptr<Answer> answer = self->admission_.work(self->request_, wake);
                 std::string().swap(self->request_.body);
                 asio::io_context& network = self->listener_.network;
                 asio::post(network, Work([owner = std::move(self), made = std::move(answer)]() mutable {
                              if (owner->phase_ == Phase::kWorking) owner->begin_answer(std::move(made));
                            }));
               }));
  }

  void begin_answer(std::shared_ptr<Answer> answer) {
    phase_ = Phase::kAnswering;
    answer_ = std::move(answer);
    set_timer(listener_.options.quiet);
    poll(/*quiet=*/false);
  }

  std::string head_of(const Output& output) const {
    const auto reason = http::obsolete_reason(http::int_to_status(output.status));
    std::string head = fmt::format("HTTP/1.1 {} {}\r\nServer: khipu\r\nContent-Type: {}\r\n", output.status,
                                   std::string(reason), output.type);
    for (const Headers* headers : {&admission_.headers, &output.headers}) {
      for (const auto& [name, value] : *headers) head += fmt::format("{}: {}\r\n", name, value);
    }
    if (output.last) head += fmt::format("Content-Length: {}\r\n", output.body.size());
    if (!output.last && chunks_) head += "Transfer-Encoding: chunked\r\n";
    return head + (keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n");
  }

  void poll(bool quiet) {
    if (phase_ != Phase::kAnswering || !answer_ || !sending_.empty()) return;
    std::optional<Output> output;
    try {
      output = answer_->poll(quiet);
    } catch (const std::exception& failure) {
      return head_sent_ ? close() : refuse(500, failure.what());
    }
    if (!output) return quiet ? set_timer(listener_.options.quiet) : void();
    const bool whole = !head_sent_ && output->last;
    std::string bytes = std::exchange(head_sent_, true) ? "" : head_of(*output);
    if (whole || !chunks_) {
      if (request_.method != "HEAD") bytes += output->body;
    } else {
      if (!output->body.empty()) bytes += fmt::format("{:x}\r\n{}\r\n", output->body.size(), output->body);
      if (output->last) bytes += "0\r\n\r\n";
    }
    if (output->last) answer_.reset();
    write(std::move(bytes));
  }

  void write(std::string bytes) {
    sending_ = std::move(bytes);
    write_from(0);
  }

  void write_from(size_t sent) {
    if (phase_ == Phase::kClosed) return;
    if (sent == sending_.size()) return on_written();
    set_timer(listener_.options.timeout);
    socket_.async_write_some(asio::buffer(sending_) + sent,
                             [self = shared_from_this(), sent](Failure failure, size_t bytes) {
                               failure ? self->close() : self->write_from(sent + bytes);
                             });
  }

  void on_written() {
    std::string().swap(sending_);
    if (phase_ != Phase::kAnswering) return;
    if (answer_) {
      set_timer(listener_.options.quiet);
      return poll(/*quiet=*/false);
    }
    keep_granted(0);
    if (keep_alive_) return await_request();
    phase_ = Phase::kLingering;
    Failure ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    set_timer(kLinger);
    advance();
  }

  Listener::State& listener_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  Phase phase_ = Phase::kHead;
  std::array<char, 8 * kKiB> chunk_;
  std::string input_, sending_;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;
  Admission admission_;
  std::shared_ptr<Answer> answer_;
  size_t granted_ = 0;
  bool reading_ = false, head_sent_ = false, keep_alive_ = false, chunks_ = true;
};

}  // namespace

void Listener::State::grant_bodies() {
  while (!awaiting_body.empty() && granted_bytes + awaiting_body.front()->body_bytes() <= kBodiesAtOnce * max_body) {
    const std::shared_ptr<Connection> connection = std::move(awaiting_body.front());
    awaiting_body.pop_front();
    connection->read_body();
  }
}

void Listener::State::accept() {
  acceptor.async_accept([this](Failure failure, tcp::socket socket) {
    if (!acceptor.is_open()) return;
    if (failure) {  // out of descriptors, most likely
      retry.expires_after(std::chrono::milliseconds(100));
      retry.async_wait([this](Failure) { accept(); });
      return;
    }
    socket.set_option(tcp::no_delay(true), failure);
    const std::shared_ptr<Connection> connection = std::make_shared<Connection>(*this, std::move(socket));
    connections.insert(connection);
    if (connections.size() <= kMaxConnections) {
      connection->await_request();
    } else {
      connection->refuse(503, fmt::format("the limit of {} connections has been reached", kMaxConnections));
    }
    accept();
  });
}

Listener::Listener(const ListenerOptions& options, Handler& handler)
    : state_(std::make_unique<State>(options, handler)) {
  State& state = *state_;
  try {
    // Of a name's addresses, clients most surely try the one of IPv4.
    for (const auto& found : tcp::resolver(state.network).resolve(options.host, std::to_string(options.port))) {
      state.endpoint = found.endpoint();
      if (state.endpoint.address().is_v4()) break;
    }
    state.acceptor = tcp::acceptor(state.network, state.endpoint);
    state.endpoint = state.acceptor.local_endpoint();
  } catch (const boost::system::system_error& failure) {
    fail("cannot listen on {} port {}: {}. Choose another --host or --port", options.host, options.port,
         failure.code().message());
  }
  state.accept();
  for (int index = 0; index <= kWorkers; ++index) {
    state.threads.emplace_back([&context = index == 0 ? state.network : state.workers] {
      const auto guard = asio::make_work_guard(context);
      context.run();
    });
  }
}

Listener::~Listener() {
  try {
    stop();
  } catch (const std::exception& failure) {
    log_line(LogLevel::kError, failure.what());
  }
}

void Listener::stop() {
  State& state = *state_;
  state.network.stop();
  state.workers.stop();
  for (std::thread& thread : std::exchange(state.threads, {})) thread.join();
  Failure ignored;
  state.acceptor.close(ignored);
  while (!state.connections.empty()) (*state.connections.begin())->close();
  // Answers that were on their way from the workers must go before what they refer to.
  state.network.restart();
  state.network.poll();
}

std::string Listener::url() const {
  const asio::ip::address address = state_->endpoint.address();
  const std::string host = address.is_v6() ? "[" + address.to_string() + "]" : address.to_string();
  return fmt::format("http://{}:{}", host, state_->endpoint.port());
}

bool Listener::is_loopback() const { return state_->endpoint.address().is_loopback(); }

void Listener::set_max_body(size_t bytes) { state_->max_body = bytes; }

}  // namespace khipu::server
