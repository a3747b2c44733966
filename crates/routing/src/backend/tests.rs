//! Balancing and passive health checks, on a clock that the tests move.

use super::*;

fn address(port: u16) -> SocketAddr {
    SocketAddr::from(([10, 0, 0, 1], port))
}

fn backend(ports: &[u16]) -> Backend {
    let backend = Backend::new("test");
    backend.set_addresses(ports.iter().copied().map(address).collect());
    backend
}

fn turns(backend: &Backend, count: usize, now: Instant) -> Vec<u16> {
    (0..count).map(|_| backend.round_robin(&[], now).unwrap().address.port()).collect()
}

#[test]
fn an_address_listed_twice_has_one_turn() {
    assert_eq!(turns(&backend(&[3, 1, 2, 1]), 6, Instant::now()), [1, 2, 3, 1, 2, 3]);
}

#[test]
fn an_ejected_endpoint_is_passed_over_for_a_second_even_across_a_swap() {
    let (backend, now) = (backend(&[1, 2]), Instant::now());
    backend.round_robin(&[], now).unwrap().eject(now);
    backend.set_addresses([1, 2, 3].map(address).to_vec());
    assert_eq!(turns(&backend, 4, now), [2, 3, 2, 3]);
    assert_eq!(turns(&backend, 3, now + Duration::from_secs(2)), [1, 2, 3]);
}

#[test]
fn the_slower_of_two_is_avoided_and_a_new_endpoint_starts_at_the_mean() {
    let (backend, later) = (backend(&[1, 2]), Instant::now() + Duration::from_secs(10));
    for seconds in [9, 1] {
        backend.round_robin(&[], later).unwrap().observe(Duration::from_secs(seconds), later);
    }
    let pick = |tried: &[_]| backend.faster_of_two(tried, later).unwrap().address.port();
    assert_eq!([pick(&[]), pick(&[]), pick(&[address(2)])], [2, 2, 1]);
    backend.set_addresses([1, 2, 3].map(address).to_vec());
    assert_eq!([pick(&[address(1)]), pick(&[address(2)])], [2, 3]);
}

#[test]
fn when_all_were_tried_one_is_tried_again() {
    let backend = backend(&[1, 2]);
    let pick = |tried: &[_]| backend.round_robin(tried, Instant::now()).map(|e| e.address);
    assert_eq!(pick(&[address(1)]), Some(address(2)));
    assert_eq!(pick(&[address(1), address(2)]), Some(address(1)));
}

const SECOND: Duration = Duration::from_secs(1);

fn endpoint(backend: &Backend, port: u16) -> Arc<Endpoint> {
    let list = &backend.endpoints.load().list;
    Arc::clone(list.iter().find(|endpoint| endpoint.address.port() == port).unwrap())
}

/// One attempt that fails at once. Gives the seconds of the ejection that it causes.
fn fail(backend: &Backend, port: u16, fault: Fault, now: Instant) -> Option<u64> {
    let endpoint = endpoint(backend, port);
    let length = backend.note_fault(&endpoint, endpoint.begin_attempt(now), fault, now);
    length.map(|length| length.as_secs())
}

fn answer(backend: &Backend, port: u16, now: Instant) -> bool {
    let endpoint = endpoint(backend, port);
    backend.note_answer(&endpoint, endpoint.begin_attempt(now), now)
}

#[test]
fn each_failed_trial_doubles_the_ejection_and_a_minute_of_health_resets_it() {
    let (backend, mut now) = (backend(&[1, 2]), Instant::now());
    for seconds in [1, 2, 4, 8, 16, 30, 30] {
        assert_eq!(fail(&backend, 1, Fault::Unreachable, now), Some(seconds));
        now += Duration::from_secs(seconds);
        assert_eq!(turns(&backend, 2, now.checked_sub(SECOND / 2).unwrap()), [2, 2]);
    }
    assert!(answer(&backend, 1, now));
    assert_eq!(fail(&backend, 1, Fault::Unreachable, now), Some(30));
    assert!(answer(&backend, 1, now + 30 * SECOND));
    assert_eq!(fail(&backend, 1, Fault::Unreachable, now + 90 * SECOND), Some(1));
}

#[test]
fn one_attempt_is_the_trial_and_an_inconclusive_one_makes_way_for_the_next() {
    let (backend, start) = (backend(&[1, 2]), Instant::now());
    let (sick, now) = (endpoint(&backend, 1), start + 2 * SECOND);
    fail(&backend, 1, Fault::Unreachable, start);
    let [first, second] = [(); 2].map(|()| sick.begin_attempt(now));
    assert!(first.is_trial() && !second.is_trial());
    assert_eq!(turns(&backend, 2, now + 5 * SECOND), [2, 2]);
    sick.note_inconclusive(first);
    assert!(sick.begin_attempt(now).is_trial());
    assert!(sick.begin_attempt(now + 11 * SECOND).is_trial());
}

#[test]
fn attempts_from_before_an_ejection_neither_lengthen_nor_end_it() {
    let (backend, now) = (backend(&[1, 2]), Instant::now());
    let sick = endpoint(&backend, 1);
    let earlier = sick.begin_attempt(now);
    fail(&backend, 1, Fault::Unreachable, now);
    assert_eq!(backend.note_fault(&sick, earlier, Fault::Unreachable, now), None);
    assert!(!backend.note_answer(&sick, earlier, now));
    assert!(!sick.is_available(now) && sick.is_available(now + SECOND));
}

#[test]
fn failures_eject_only_three_in_a_row_while_nothing_is_answered() {
    let (backend, now) = (backend(&[1, 2]), Instant::now());
    let busy = endpoint(&backend, 1);
    let slow = busy.begin_attempt(now);
    for _ in 0..5 {
        assert_eq!([(); 2].map(|()| fail(&backend, 1, Fault::Failed, now)), [None; 2]);
        answer(&backend, 1, now);
    }
    assert!((0..9).all(|_| backend.note_fault(&busy, slow, Fault::Failed, now).is_none()));
    assert_eq!([(); 3].map(|()| fail(&backend, 1, Fault::Failed, now)), [None, None, Some(1)]);
    assert!(backend.note_answer(&busy, slow, now));
}

#[test]
fn clients_that_leave_eject_only_an_endpoint_whose_peers_answer() {
    let (backend, now) = (backend(&[1, 2]), Instant::now());
    assert!((0..20).all(|turn| fail(&backend, 1 + turn % 2, Fault::Abandoned, now).is_none()));
    answer(&backend, 2, now);
    assert_eq!(fail(&backend, 1, Fault::Abandoned, now), Some(1));
}

#[test]
fn when_all_endpoints_fail_all_are_used_and_keys_keep_their_own() {
    let (backend, now) = (backend(&[1, 2, 3]), Instant::now());
    let ejected = [1, 2, 3].map(|port| fail(&backend, port, Fault::Unreachable, now));
    assert_eq!(ejected, [Some(1), Some(1), None]);
    assert_eq!(turns(&backend, 3, now), [1, 2, 3]);
    for key in (0..50_u8).map(|key| [key]) {
        let picks = [backend.available_on_ring(&key, now), backend.on_ring(&key)];
        let [picked, own] = picks.map(|pick| pick.unwrap().address);
        assert_eq!(picked, own);
    }
}

#[test]
fn keys_of_an_ejected_endpoint_go_where_they_would_without_it() {
    let (all, others, now) = (backend(&[1, 2, 3]), backend(&[2, 3]), Instant::now());
    fail(&all, 1, Fault::Unreachable, now);
    for key in (0..200_u8).map(|key| [key]) {
        let picks = [all.available_on_ring(&key, now), others.on_ring(&key)];
        let [picked, wanted] = picks.map(|pick| pick.unwrap().address);
        assert_eq!(picked, wanted);
    }
}

#[test]
fn a_group_loses_its_ejected_members_and_is_replaced_when_it_has_none() {
    let (backend, now) = (backend(&[1, 2, 3, 4]), Instant::now());
    let hash = HashBy::new("$host", Some(2));
    let pick = || backend.hashed(&hash, b"key", now).unwrap().address.port();
    let first = pick();
    fail(&backend, first, Fault::Unreachable, now);
    let second = pick();
    assert!(second != first && second.div_ceil(2) == first.div_ceil(2));
    assert!((0..20).all(|_| pick() == second));
    fail(&backend, second, Fault::Unreachable, now);
    assert_ne!(pick().div_ceil(2), first.div_ceil(2));
}

#[test]
fn a_frozen_endpoint_loses_its_good_score_until_it_answers() {
    let (backend, start) = (backend(&[1, 2]), Instant::now() + 10 * SECOND);
    let (frozen, now) = (endpoint(&backend, 1), start + SECOND);
    endpoint(&backend, 2).observe(SECOND / 10, start);
    let pick = |now| backend.faster_of_two(&[], now).unwrap().address.port();
    frozen.begin_wait(start);
    assert_eq!(pick(now), 1, "one long poll starves it");
    frozen.begin_wait(start);
    assert_eq!([pick(start), pick(now)], [1, 2]);
    frozen.end_wait(true);
    assert_eq!(pick(now), 1);
    frozen.observe_at_least(SECOND, now);
    assert_eq!(pick(now), 2);
}

#[test]
fn the_least_busy_endpoints_take_turns() {
    let (backend, now) = (backend(&[1, 2, 3]), Instant::now());
    let _busy = Active::at(&backend.least_busy(&[], now).unwrap());
    let pick = |tried: &[_]| backend.least_busy(tried, now).unwrap().address.port();
    assert_eq!([pick(&[]), pick(&[]), pick(&[]), pick(&[])], [2, 3, 2, 3]);
    assert_eq!(pick(&[address(2), address(3)]), 1);
}

#[test]
fn the_share_of_a_new_endpoint_grows_to_an_equal_one() {
    let slow_start = Duration::from_secs(1000);
    let backend =
        Backend::with_options("test", BackendOptions { slow_start, ..BackendOptions::default() });
    backend.set_addresses(vec![address(1)]);
    backend.set_addresses(vec![address(1), address(2)]);
    let start = Instant::now();
    // With a weight of w beside one of 1, its share is w / (1 + w).
    for (seconds, expected) in [(250, 1800..2200), (500, 3100..3600), (1001, 4999..5002)] {
        let now = start + Duration::from_secs(seconds);
        let pick = || backend.with_slow_start(&[], now, Backend::round_robin).unwrap().address;
        let share = (0..10_000).filter(|_| pick() == address(2)).count();
        assert!(expected.contains(&share), "{share} after {seconds} s");
    }
}

#[test]
fn statuses_are_listed_in_ranges_or_excluded() {
    let passes = |text| {
        [200, 302, 500]
            .map(|code| StatusMatch::parse(text).unwrap().contains(code.try_into().unwrap()))
    };
    assert_eq!(passes("200, 301-303"), [true, true, false]);
    assert_eq!(passes("! 200 400-599"), [false, true, false]);
    assert_eq!(["", "!", "2xx", "303-301", "600"].map(StatusMatch::parse), [const { None }; 5]);
}
