//! How the host and the port of a `CONNECT` or a URL are read. Nothing here opens a socket.

use daybook_domain::Target;
use hyper::Uri;
use proptest::{prelude::*, sample::select};

use super::{seeded, text_of};
use crate::origin::Origin;

const HOST: &str =
    "a·A·.·.·test·0x7f·1·256·-·_·%41·%2e·é·xn--·[·]·::·ffff:·[::1]·[::ffff:1.2.3.4]·@·\\";
const PORTS: [&str; 8] = [
    "0",
    "80",
    "0443",
    "65535",
    "65536",
    "99999999999",
    "-1",
    "x",
];

proptest! {
    #![proptest_config(seeded())]

    /// Otherwise the host that a policy judges is not the one that is dialled, or approved.
    #[test]
    fn any_host_is_refused_or_has_one_spelling(host in text_of(HOST, 6)) {
        if let Some(target) = Target::new(&host, 443) {
            let written: Uri = target.to_string().parse().unwrap();
            prop_assert_eq!(Target::new(written.host().unwrap(), 443), Some(target.clone()));
            prop_assert_eq!(Target::new(&host.to_uppercase(), 443), Some(target));
        }
    }

    #[test]
    fn any_url_is_refused_or_leads_to_the_port_that_it_names(
        scheme in select(&["http", "https", "HTTP"][..]),
        host in text_of(HOST, 4),
        port in select(&PORTS[..]),
    ) {
        let uri = format!("{scheme}://{host}:{port}/").parse::<Uri>();
        if let Some(origin) = uri.ok().as_ref().and_then(Origin::of) {
            prop_assert_eq!(Some(origin.target.port), port.parse().ok());
            prop_assert_eq!(Origin::of(&origin.to_string().parse().unwrap()), Some(origin));
        }
    }
}

#[test]
fn a_url_whose_port_is_no_port_does_not_lead_to_the_default_one() {
    let port = |url: &str| Origin::of(&url.parse().unwrap()).map(|origin| origin.target.port);
    assert_eq!(port("http://user:1@a.test/"), Some(80));
    assert_eq!(port("https://[::1]:/"), Some(443));
    assert_eq!(port("http://a.test:65536/"), None);
}
