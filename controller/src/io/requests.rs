//! What all of the controller's requests to the API server have in common.

use kube::{
    api::{PatchParams, PostParams},
    core::Status,
};

pub const FIELD_MANAGER: &str = "sickbay-controller";

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

/// Whether the API server is speaking of this very object. A gateway's 404 is not, nor a refusal that names another.
pub fn is_about(refusal: &Status, name: &str) -> bool {
    refusal.details.as_ref().is_some_and(|details| details.name == name)
}
