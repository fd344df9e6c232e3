//! Extractors of what the app shares.

use std::{
    any::{Any, TypeId, type_name},
    ops::Deref,
    sync::Arc,
};

use amqp_template::RabbitTemplate;

use super::{FromDelivery, Needs};
use crate::{Delivery, HandlerError};

/// A clone of the value of type `T` that was given to [`RabbitApp::state`](crate::RabbitApp::state).
#[derive(Clone, Copy, Debug, Default)]
pub struct State<T>(pub T);

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone + Send + Sync + 'static> FromDelivery for State<T> {
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
        let missing = || HandlerError::fatal(format!("there is no state of type {}", type_name::<T>()));
        delivery.state().cloned().map(Self).ok_or_else(missing)
    }

    fn needs(needs: &mut Needs) {
        needs.state::<T>();
    }
}

impl FromDelivery for RabbitTemplate {
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
        Ok(delivery.template().clone())
    }
}

/// Values by type. Of two with one type, the later stands.
#[derive(Clone, Default)]
pub(crate) struct States(Vec<Arc<dyn Any + Send + Sync>>);

impl States {
    pub(crate) fn insert(&mut self, state: impl Any + Send + Sync) {
        self.0.push(Arc::new(state));
    }

    pub(crate) fn over(self, fallback: &Self) -> Self {
        Self(fallback.0.iter().cloned().chain(self.0).collect())
    }

    pub(crate) fn get<T: 'static>(&self) -> Option<&T> {
        self.0.iter().rev().find_map(|state| state.downcast_ref())
    }

    pub(crate) fn contains(&self, wanted: TypeId) -> bool {
        self.0.iter().any(|state| (**state).type_id() == wanted)
    }
}
