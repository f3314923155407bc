//! The two ways for a user's image to have the runner without an init container.

use serde_json::json;

use crate::support::cluster::{Namespace, shell};
use crate::support::images::{install, load_image};

#[test]
fn an_image_that_holds_the_runner_needs_no_init_container_and_a_wrong_path_is_named() {
    let image = "lab.local/with-runner:1";
    load_image(image, |root| {
        install("task-runner", &root.join("my runner"));
        std::fs::copy("/usr/bin/busybox", root.join("busybox")).unwrap();
    });
    let namespace = Namespace::new();
    let input = namespace.lines(3);
    let mapper = |path| json!({ "image": image, "command": ["/busybox", "tr", "l", "L"], "runnerPath": path });
    let watch = namespace.watch_pods();

    let job = namespace.submit("own", json!({ "mapper": mapper("/task-runner"), "splitsPerPod": 3, "parallelism": 1 }));
    job.fails("MapperNotFound", "runnerPath");
    job.edit(json!({ "mapper": mapper("/my runner"), "rerun": 1 }));

    job.succeeds();
    assert_eq!(job.parts(), String::from_utf8(input).unwrap().replace('l', "L").as_bytes());
    let pods = watch.finish().pods;
    assert!(pods.len() == 2 && pods.iter().all(|pod| pod["spec"]["initContainers"].is_null()));
}

/// Which half runs depends on the containerd that the lab found.
#[test]
fn an_image_volume_brings_the_runner_or_the_job_says_what_to_do_without_one() {
    let namespace = Namespace::with_operator(&["--set", "imageVolumes=true"]);
    let input = namespace.lines(1);
    let runtime = namespace.kubectl(&["get", "node/lab", "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"]);
    let version: Vec<u32> = runtime.split(['/', '.']).filter_map(|part| part.parse().ok()).collect();
    let is_supported = version >= vec![2, 1];
    let watch = namespace.watch_pods();

    let job = namespace.submit("mounted", json!({ "mapper": shell(r#"cat; grep -q CERTIFICATE "$SSL_CERT_FILE""#) }));
    if !is_supported {
        job.stalls("PodRejected", "imageVolumes");
        namespace.install_operator(&["--set", "imageVolumes=false"]);
        job.edit(json!({ "rerun": 1 }));
    }

    job.succeeds();
    assert_eq!(job.parts(), input);
    let pods = watch.finish().pods;
    assert_eq!(pods.iter().all(|pod| pod["spec"]["initContainers"].is_null()), is_supported);
}
