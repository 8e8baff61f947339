//! The objects that tell the API server to call a Service, and which certificates to trust there.

use plimsoll_client::ApiPath;
use plimsoll_model::Kind;
use serde_json::{Value, json};

/// One such object, by its name.
#[derive(Clone, Copy, Debug)]
pub enum Caller {
    /// An APIService.
    ApiService(&'static str),
    /// A MutatingWebhookConfiguration that has one webhook.
    Webhook(&'static str),
}

impl Caller {
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::ApiService(_) => Kind::ApiService,
            Self::Webhook(_) => Kind::MutatingWebhookConfiguration,
        }
    }

    /// Returns the object's path on the API server.
    pub fn path(self) -> ApiPath {
        let (Self::ApiService(name) | Self::Webhook(name)) = self;
        ApiPath::all(self.kind()).join(name)
    }

    /// Returns the part of the object that has `service` and `caBundle`.
    pub fn client_config(self, object: &Value) -> &Value {
        match self {
            Self::ApiService(_) => &object["spec"],
            Self::Webhook(_) => &object["webhooks"][0]["clientConfig"],
        }
    }

    /// Returns the merge patch that gives the object a bundle. Such a patch must repeat a list whole.
    pub(super) fn patch(self, object: &Value, ca_bundle: String) -> Value {
        match self {
            Self::ApiService(_) => json!({"spec": {"caBundle": ca_bundle}}),
            Self::Webhook(_) => {
                let mut webhooks = object["webhooks"].clone();
                webhooks[0]["clientConfig"]["caBundle"] = ca_bundle.into();
                json!({"webhooks": webhooks})
            }
        }
    }
}
