"""Each bug of the buggy peers: where it shows, the case that finds it, and its class."""

# ruff: noqa: E501

from pathlib import Path
from typing import NamedTuple

from tests.support import forked

HERE = Path(__file__).parent
BUGGY_SERVER = forked(str(HERE / "buggy_server"))
BUGGY_CLIENT = forked(str(HERE / "buggy_client.py"))

TOOLS = {
    "echo": ("echo", "text"),
    "slow": ("sleep", "seconds"),
    "ask": ("ask", ""),
    "crash": ("crash", ""),
    "change": ("bump", "counter://value"),
    "task": ("job", "seconds"),
}


class Row(NamedTuple):
    bug: str
    transport: str
    era: str
    case: str
    class_name: str


def rows_of(table):
    return [Row(*line.split()) for line in table.strip().split("\n") if line]


SERVER_BUGS = rows_of("""
changes-line-ends stdio modern lists skill-content-differs
drops-a-field stdio modern lists skill-front-matter-differs
lists-only-the-main-file http modern lists skill-manifest-incomplete
get-has-fewer-fields stdio modern skills/get-listed unexpected-response
unknown-skill-crashes stdio modern skills/get-unknown unexpected-response
unknown-file-is-empty stdio modern skills/read-unknown-file unexpected-response
unknown-directory-is-empty stdio modern skills/directory-unknown unexpected-response
file-is-a-directory http modern skills/directory-is-a-file unexpected-response

one-at-a-time stdio legacy concurrency/ping-during-call requests-blocked
tool-lock http modern concurrency/quick-call-overtakes calls-serialized
shared-argument stdio modern concurrency/burst response-mixed-up
small-queue stdio legacy concurrency/burst request-unanswered
drops-while-writing stdio modern concurrency/finish-together request-unanswered
unlocked-writes stdio legacy concurrency/large-responses frames-interleaved
ids-as-strings stdio modern concurrency/ids-that-look-alike request-unanswered
write-clears-the-input stdio legacy concurrency/response-inside-a-request id-unknown
decodes-each-piece stdio modern concurrency/split-characters response-mixed-up
crash-ends-other-calls http modern concurrency/crash-beside-a-call valid-request-failed
bad-frame-ends-calls stdio legacy concurrency/bad-frame-beside-a-call valid-request-failed
one-table-of-ids http legacy concurrency/two-clients request-unanswered

ignores-cancel stdio modern cancellation/running-call sent-after-cancel
ignores-cancel http legacy cancellation/running-call cancellation-ignored
ignores-cancel stdio legacy cancel-running cancellation-ignored
ignores-cancel stdio modern cancel-running-modern sent-after-cancel
cancel-gets-an-error stdio legacy cancellation/running-call sent-after-cancel
cancel-of-id-zero stdio modern cancellation/id-zero sent-after-cancel
cancel-of-string-id stdio legacy cancellation/id-string cancellation-ignored
registers-late stdio modern cancellation/at-once sent-after-cancel
cancel-ends-all stdio legacy cancellation/one-of-three valid-request-failed
dies-of-second-cancel stdio modern cancellation/twice request-unanswered
dies-of-late-cancel stdio legacy cancellation/after-the-response request-unanswered
dies-of-cancel stdio legacy cancellation/as-calls-end request-unanswered
cancel-leaks-a-place stdio modern cancellation/frees-its-place valid-request-failed
cancel-reaches-other-clients http legacy cancellation/other-client valid-request-failed

progress-backwards http modern progress/one-call progress-not-growing
progress-after-result stdio legacy progress/one-call progress-after-end
one-progress-token stdio modern progress/two-calls progress-not-growing
token-as-string stdio legacy progress/tokens-that-look-alike progress-unknown-token
token-stays stdio modern progress/not-asked-for progress-after-end
progress-routed-by-token http legacy progress/two-clients progress-not-growing

answer-id-as-string stdio legacy questions/answered request-unanswered
lock-while-asking stdio legacy questions/ping-while-waiting requests-blocked
answers-in-order stdio legacy questions/two-at-once response-mixed-up
one-table-of-questions http legacy questions/two-clients response-mixed-up
decline-hangs stdio modern questions/declined request-unanswered
error-answer-hangs http legacy questions/error request-unanswered
dies-of-late-answer stdio legacy questions/answer-after-cancel request-unanswered
one-round-at-a-time stdio modern questions/round-abandoned valid-request-failed
refuses-unknown-answers stdio modern questions/wrong-key unexpected-response

silent-subscription stdio modern subscriptions/delivers subscription-silent
silent-subscription http legacy subscriptions/delivers subscription-silent
delivers-once stdio legacy subscriptions/delivers-again subscription-silent
subscription-id-zero stdio modern subscriptions/id-zero not-subscribed
one-listener http modern subscriptions/two-at-once subscription-silent
cancel-ends-all-listeners stdio modern subscriptions/one-of-two-ends subscription-silent
subscription-stays stdio modern subscriptions/after-cancel sent-after-cancel
subscription-stays http legacy subscriptions/after-unsubscribe notified-after-unsubscribe
no-second-subscription stdio legacy subscriptions/subscribe-again subscription-silent
ignores-the-filter http modern subscriptions/only-what-was-asked not-subscribed

task-dies-with-its-call http modern tasks/completes task-stuck
one-task-id stdio legacy tasks/two-at-once task-misbehaves
cancelled-task-completes stdio legacy tasks/cancelled-stays-cancelled task-misbehaves
completed-task-is-cancelled stdio modern tasks/cancel-after-the-end task-restarted
cancel-ends-all-tasks stdio modern tasks/cancel-one-of-two task-stuck
task-result-does-not-wait stdio legacy tasks/result-waits task-misbehaves
ignores-task-support stdio legacy tasks/against-task-support task-support-ignored
task-from-meta stdio legacy tasks/param-beats-meta unexpected-response
empty-list-of-tasks http legacy tasks/listed unexpected-response
empty-list-of-tasks stdio legacy tasks/unknown-cursor unexpected-response
unknown-task-is-32600 stdio legacy tasks/unknown-id-legacy unexpected-response
unknown-task-is-32600 stdio modern tasks/unknown-id unexpected-response
unknown-task-is-32600 http modern tasks/unknown-id-changed unexpected-response
refuses-unknown-answers stdio modern tasks/unknown-answer unexpected-response
tasks-for-anyone stdio modern tasks/call-without-the-extension invalid-result-type
tasks-for-anyone stdio modern tasks/poll-without-the-extension task-served-undeclared
tasks-for-anyone http modern tasks/listen-without-the-extension task-served-undeclared

undeclared-prompts stdio modern declarations/lists capability-undeclared
nameless stdio modern declarations/server-info unadvisable-response
tools-change-places stdio modern declarations/same-order list-order-unstable
refuses-initialize-mutely http modern legacy-clients/initialize revisions-not-named
modern-get-is-400 http modern legacy-clients/http legacy-http-mishandled

cursor-works-once stdio modern paging/cursor-twice cursor-unstable
only-the-latest-cursor http legacy paging/two-passes cursor-unstable

disconnect-cancels http legacy resumption/during-the-call resumption-incomplete
replays-from-the-start http legacy resumption/during-the-call replayed-received-event
forgets-a-finished-stream http legacy resumption/after-the-call resumption-incomplete
resumes-once http legacy resumption/twice resumption-incomplete
replays-other-streams http legacy resumption/two-streams replayed-other-stream
new-call-drops-old-events http legacy resumption/two-streams resumption-incomplete
one-store-of-events http legacy resumption/two-sessions response-mixed-up
get-stream-never-freed http legacy resumption/get-stream-again stream-not-reopened

drops-when-full stdio modern back-pressure/slow-reader request-unanswered
progress-waits-for-room stdio legacy back-pressure/progress-piles-up progress-after-end
one-write-lock http modern back-pressure/stalled-stream stalled-stream-blocks

dies-of-a-closed-connection http legacy disconnection/during-a-call server-died
dies-of-a-closed-connection http modern disconnection/during-a-response server-died
dead-listener-raises http modern disconnection/subscriber-gone valid-request-failed

hangs-at-the-end-when-full stdio modern shutdown/input-ends-while-reading-stops server-does-not-exit
waits-for-an-answer-at-the-end stdio modern shutdown/input-ends-during-a-question server-does-not-exit
stream-outlives-its-session http legacy shutdown/session-ends-its-streams stream-outlives-session
session-comes-back http legacy shutdown/session-ends-during-a-call ended-session-not-404
delete-ends-all-calls http legacy shutdown/one-of-two-sessions valid-request-failed

dies-of-the-first-frame stdio modern first/method-unknown request-unanswered
agrees-to-modern stdio legacy initialize-modern-version initialize-modern-revision
remembers-a-bad-version stdio modern negotiation/after-a-refused-version valid-request-failed
remembers-capabilities stdio modern negotiation/capabilities-of-each-request client-capability-undeclared
one-set-of-capabilities http legacy negotiation/capabilities-of-each-session valid-request-failed
one-revision-for-all http legacy negotiation/revision-of-each-session valid-request-failed
initialized-late stdio legacy negotiation/handshake-in-one-write valid-request-failed
""")

CLIENT_BUGS = rows_of("""
no-fallback-after-404 http legacy negotiation/fallback-after-404 client-mishandles-response
late-response-is-fatal stdio legacy negotiation/late-discover-error client-mishandles-response
always-falls-back http modern negotiation/no-fallback-after-32020 fallback-after-modern-error
always-falls-back stdio modern negotiation/no-fallback-after-32021 fallback-after-modern-error
always-falls-back http modern negotiation/no-fallback-after-32022 fallback-after-modern-error

keeps-the-first-state stdio modern rounds/three round-state-reused
meta-makes-it-final http modern rounds/with-meta client-mishandles-response
keeps-the-last-state stdio modern rounds/state-then-none round-state-reused
state-outlives-its-call http modern rounds/next-call-is-clean round-state-reused
answers-one-question stdio modern rounds/two-questions client-mishandles-response

one-request-at-a-time stdio legacy concurrency/five-pings question-unanswered
ids-as-strings http legacy concurrency/ids-that-look-alike client-id-changed
takes-any-response stdio modern concurrency/response-of-the-call-before client-mishandles-response
one-request-at-a-time http legacy questions/three-at-once question-unanswered
answers-only-in-a-call stdio legacy questions/during-the-list question-unanswered
cancel-hits-own-call stdio legacy cancellation/own-request-with-the-same-id client-mishandles-response
cancel-stops-answers http legacy cancellation/question question-unanswered

small-queue stdio modern progress/many client-mishandles-response
dies-of-old-progress http legacy progress/of-the-call-before client-mishandles-response
dies-of-change-in-list stdio legacy subscriptions/changes-between-pages client-mishandles-response
stops-at-an-empty-page http modern paging/empty-page-in-the-middle client-mishandles-response
one-megabyte-in-all stdio legacy back-pressure/logs-before-the-result client-mishandles-response

keeps-the-first-event-id http legacy resumption/twice client-resumes-wrongly
forgets-the-event-id http legacy resumption/no-new-event client-mishandles-response
ignores-retry http legacy resumption/waits-as-told retry-ignored
always-resumes http legacy resumption/not-after-the-response client-resumes-wrongly
waits-after-a-cut http modern disconnection/after-a-notification client-mishandles-response
dies-of-refused-delete http legacy shutdown/delete-refused client-mishandles-response
""")
