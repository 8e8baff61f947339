//! The macro that turns the list of plugins into types and static dispatch. Adding a plugin changes nothing here.

/// Takes, for each plugin, `Type in module { its rejections };` and defines:
///
/// - the enums `Plugin` and `Reason`;
/// - four structs with a field for each plugin: `ConfiguredPlugins`, `PluginStates`, `ClassStates` and `CycleStates`;
/// - `ListedPlugin` for each plugin, which ties it to its variant, its reasons and its fields;
/// - the macros `with_plugin!` and `for_each_plugin!`, which run generic code for one plugin or for all.
macro_rules! plugins {
    ($(
        $(#[$doc:meta])*
        $plugin:ident in $module:ident {$(
            $(#[$reason_doc:meta])*
            $reason:ident $(($($field:ident: $field_type:ty),+))?,
        )*}
    )*) => {
        /// A scheduler plugin. The built-in ones are in the order in which a profile runs them by default.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Plugin {
            $($(#[$doc])* $plugin,)*
            /// The plugin that the program has registered under this name.
            Registered(&'static str),
        }

        impl Plugin {
            /// Every built-in plugin, in the order of the list.
            pub(crate) const BUILT_IN: &[Self] = &[$(Self::$plugin),*];
        }

        /// Why a plugin says no to a node, or to a pod as a whole. Displayed, it is kube-scheduler's message.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Reason {
            $($($(#[$reason_doc])* $reason $(($($field_type),+))?,)*)*
            /// A registered plugin has said no, in these words.
            Registered(Str),
            /// An extender has said no, in these words.
            Extender(Str),
        }

        impl Reason {
            /// Shows the reason to `look` as the rejection of the plugin that gives it.
            fn with_status<T>(&self, look: impl FnOnce(&dyn Status) -> T) -> T {
                match self {
                    $($(Self::$reason $(($($field),+))? => {
                        type Own = <$module::$plugin as BuiltInPlugin>::Rejection;
                        look(&Own::$reason $(($($field.clone()),+))?)
                    })*)*
                    Self::Registered(words) => look(&registered::Rejection(words.clone())),
                    Self::Extender(words) => look(&crate::framework::ExtenderRejection(words.clone())),
                }
            }
        }

        /// Every built-in plugin, as one profile configures it.
        #[derive(Clone, Debug)]
        #[allow(non_snake_case, reason = "a field has its plugin's name")]
        pub(crate) struct ConfiguredPlugins {
            $($plugin: $module::$plugin,)*
        }

        impl ConfiguredPlugins {
            pub(crate) fn new(setup: &Setup<'_>) -> Self {
                Self { $($plugin: $module::$plugin::new(setup),)* }
            }
        }

        /// What each built-in plugin alone knows of the cluster.
        #[allow(non_snake_case, reason = "a field has its plugin's name")]
        pub(crate) struct PluginStates {
            $($plugin: <$module::$plugin as BuiltInPlugin>::PluginState,)*
        }

        impl PluginStates {
            pub(crate) fn new(profiles: &[&ConfiguredPlugins]) -> Self {
                Self {$(
                    $plugin: {
                        let in_all_profiles: Vec<_> = profiles.iter().map(|plugins| &plugins.$plugin).collect();
                        $module::$plugin::new_plugin_state(&in_all_profiles)
                    },
                )*}
            }
        }

        /// What each built-in plugin has worked out for one class of pods.
        #[allow(non_snake_case, reason = "a field has its plugin's name")]
        pub(crate) struct ClassStates {
            $($plugin: <$module::$plugin as BuiltInPlugin>::ClassState,)*
        }

        /// What each built-in plugin has worked out for one attempt at one pod.
        #[allow(non_snake_case, reason = "a field has its plugin's name")]
        pub(crate) struct CycleStates {
            $($plugin: <$module::$plugin as BuiltInPlugin>::CycleState,)*
        }

        impl ConfiguredPlugins {
            /// Has each plugin compile the pod's class.
            pub(crate) fn compile(
                &self,
                pod: &Pod,
                requests: &PodRequests,
                states: &mut PluginStates,
                cluster: &mut ClusterState,
            ) -> ClassStates {
                ClassStates { $($plugin: self.$plugin.compile(pod, requests, &mut states.$plugin, cluster),)* }
            }

            /// Has each plugin start a cycle for the pod.
            #[inline]
            pub(crate) fn start_cycle(
                &self,
                pod: &Pod,
                requests: &PodRequests,
                states: &mut PluginStates,
                cluster: &ClusterState,
            ) -> CycleStates {
                CycleStates { $($plugin: self.$plugin.start_cycle(pod, requests, &mut states.$plugin, cluster),)* }
            }
        }

        $(impl ListedPlugin for $module::$plugin {
            const PLUGIN: Plugin = Plugin::$plugin;

            // A rejection that is missing from the list fails to compile here.
            fn reason(rejection: Self::Rejection) -> Reason {
                match rejection {
                    $(Self::Rejection::$reason $(($($field),+))? => Reason::$reason $(($($field),+))?,)*
                }
            }

            fn rejection(reason: &Reason) -> Option<Self::Rejection> {
                $(if let Reason::$reason $(($($field),+))? = reason {
                    return Some(Self::Rejection::$reason $(($($field.clone()),+))?);
                })*
                _ = reason;
                None
            }

            fn of(plugins: &ConfiguredPlugins) -> &Self {
                &plugins.$plugin
            }

            fn of_mut(plugins: &mut ConfiguredPlugins) -> &mut Self {
                &mut plugins.$plugin
            }

            fn plugin_state(states: &PluginStates) -> &Self::PluginState {
                &states.$plugin
            }

            fn plugin_state_mut(states: &mut PluginStates) -> &mut Self::PluginState {
                &mut states.$plugin
            }

            fn class_state(states: &ClassStates) -> &Self::ClassState {
                &states.$plugin
            }

            fn cycle_state(states: &CycleStates) -> &Self::CycleState {
                &states.$plugin
            }

            fn cycle_state_mut(states: &mut CycleStates) -> &mut Self::CycleState {
                &mut states.$plugin
            }
        })*

        /// Evaluates the first expression with `P` as the type of a built-in plugin, or the second for a registered one:
        /// `with_plugin!(plugin, P => P::NAME, name => name)`.
        macro_rules! with_plugin {
            ($value:expr, $P:ident => $built_in:expr, $name:pat => $registered:expr,) => {
                $crate::plugins::with_plugin!($value, $P => $built_in, $name => $registered)
            };
            ($value:expr, $P:ident => $built_in:expr, $name:pat => $registered:expr) => {
                match $value {
                    $($crate::plugins::Plugin::$plugin => {
                        type $P = $crate::plugins::$module::$plugin;
                        $built_in
                    })*
                    $crate::plugins::Plugin::Registered($name) => $registered,
                }
            };
        }

        /// Runs the code once for each built-in plugin, with `P` as its type. Nothing is looked up at run time, and a
        /// method that a plugin leaves at its default costs nothing.
        macro_rules! for_each_plugin {
            ($P:ident => $code:expr) => {
                $({
                    type $P = $crate::plugins::$module::$plugin;
                    $code;
                })*
            };
        }

        pub(crate) use {for_each_plugin, with_plugin};
    };
}

pub(super) use plugins;
