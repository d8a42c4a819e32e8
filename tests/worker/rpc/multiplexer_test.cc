// How the requests that share a link are kept apart.

#include "tests/support/status_matchers.h"
#include "tests/worker/rpc/remote_fixture.h"

namespace lockstep::testing {
namespace {

using ::absl::StatusCode;

using MultiplexerStreamTest = EitherStreamTest;

INSTANTIATE_TEST_SUITE_P(Bulk, MultiplexerStreamTest, ::testing::Bool());

TEST_P(MultiplexerStreamTest, ARequestFailsAlone) {
  const absl::Status error = absl::ResourceExhaustedError("not UTF-8: \xff");
  client_.session->Submit(2, Request());
  engine_.NextJob().Emit({.status = error});
  EXPECT_EQ(client_.outputs.Next().status, error);
  EXPECT_EQ(remote_->state(), ReplicaState::kLive);
}

TEST_P(MultiplexerStreamTest, AGapOrARepeatEndsTheRequestAndItsWork) {
  RequestId next_id = 0;
  for (const int slip : {1, -1}) {
    client_.session->Submit(next_id++, Request({1, 2}));
    Job job = engine_.NextJob();
    job.Emit({.token = 4});
    job.position += slip;
    job.Emit({.token = 5});
    job.Emit({.token = 6});
    EXPECT_EQ(client_.outputs.Next().token, 4);
    ASSERT_THAT(client_.outputs.Next().status,
                FailsWith(StatusCode::kInternal, "where 3 was due"));
    EXPECT_EQ(engine_.cancels.Next(), job.id);
    EXPECT_EQ(remote_->open_requests(), 0);
  }
}

TEST_P(MultiplexerStreamTest, SessionsWithEqualIdsStayApartAndCancel) {
  Client other(*remote_);
  client_.session->Submit(1, Request());
  Job first = engine_.NextJob();
  other.session->Submit(1, Request());
  Job second = engine_.NextJob();

  client_.session->Cancel(1);
  EXPECT_EQ(engine_.cancels.Next(), first.id);
  first.Emit({.token = 4});
  second.Emit({.token = 5});
  EXPECT_EQ(other.outputs.Next().token, 5);
  EXPECT_TRUE(client_.outputs.empty());
  EXPECT_TRUE(engine_.cancels.empty());

  other.session.reset();
  EXPECT_EQ(engine_.cancels.Next(), second.id);
  EXPECT_EQ(remote_->open_requests(), 0);
}

}  // namespace
}  // namespace lockstep::testing
